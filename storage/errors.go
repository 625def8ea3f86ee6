package storage

import (
	"errors"
	"fmt"

	"github.com/fairlead-sdk/fairlead/release"
)

var (
	// ErrNotFound says that the store answered, and holds no such revision.
	ErrNotFound = errors.New("not found")
	// ErrExists says that the revision is stored already.
	ErrExists = errors.New("already exists")
	// ErrNoNamespace says that the release's namespace does not exist or is being deleted.
	ErrNoNamespace = errors.New("the namespace does not exist or is being deleted")
	// ErrLockLost is the cause with which a lock's context ends when another
	// writer may have taken the lock.
	ErrLockLost = errors.New("the lock on the release was lost")
	// ErrLockRefused says that nobody holds the lock, and that a quota, a policy
	// or a lack of permissions does not allow one. The pending record alone then
	// guards the release, as under Helm.
	ErrLockRefused = errors.New("the cluster does not allow the lock object to be created")
	// ErrInvalid says that a record cannot be stored as it is.
	ErrInvalid = errors.New("invalid release record")
)

// CorruptError reports a record that exists but cannot be decoded.
type CorruptError struct {
	Key      release.Key
	Revision int
	Err      error
}

func (e *CorruptError) Error() string {
	return fmt.Sprintf("release %s revision %d cannot be decoded: %v", e.Key, e.Revision, e.Err)
}

func (e *CorruptError) Unwrap() error { return e.Err }

// BusyError reports that another writer held the lock for as long as the caller
// was willing to wait.
type BusyError struct {
	Key    release.Key
	Holder string
	Err    error // the error of the caller's context
}

func (e *BusyError) Error() string {
	return fmt.Sprintf("release %s is locked by %q: %v", e.Key, e.Holder, e.Err)
}

func (e *BusyError) Unwrap() error { return e.Err }
