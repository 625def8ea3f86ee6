// Package postgres stores releases in PostgreSQL, in the tables of Helm's SQL
// driver (HELM_DRIVER=sql), so that both tools can work on the same releases.
//
// The lock on a release is one more row, which Helm does not see. It depends on
// no session state, and expires when its holder dies.
package postgres

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgxpool"

	"github.com/fairlead-sdk/fairlead/internal/lease"
	"github.com/fairlead-sdk/fairlead/internal/retry"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
)

// Options configure a Store.
type Options struct {
	// Lock tunes the lock on a release.
	Lock storage.LockTimings
	// MaxRecordBytes limits a record's JSON, in bytes. 0 means
	// [release.DefaultMaxBytes].
	MaxRecordBytes int
}

// Store is a [storage.Store] in a PostgreSQL database.
type Store struct {
	records *pgxpool.Pool
	locks   *pgxpool.Pool // apart, so that a heartbeat never queues behind a large record
	codec   release.Codec
	locker  *lease.Locker
}

var _ storage.Store = (*Store)(nil)

// Open connects to a database, and creates Helm's tables if they are missing.
// connString is a URL or a list of keyword=value pairs, as Helm takes it or as
// [pgxpool.ParseConfig] describes; as with libpq, the PG* variables supply what
// it leaves out. With no sslmode, a server that offers no TLS is refused, except
// over a Unix socket. The store works behind a pooler in transaction mode, such
// as PgBouncer. Close it when done.
func Open(ctx context.Context, connString string, opts Options) (*Store, error) {
	config, err := parseConnString(connString)
	if err != nil {
		return nil, err
	}
	s := &Store{codec: release.Codec{MaxBytes: opts.MaxRecordBytes}}
	if s.locker, err = lease.New(locks{s}, opts.Lock); err != nil {
		return nil, err
	}
	if s.records, err = pgxpool.NewWithConfig(ctx, config.Copy()); err != nil {
		return nil, fmt.Errorf("opening the release database: %w", err)
	}
	if s.locks, err = pgxpool.NewWithConfig(ctx, config); err != nil {
		s.records.Close()
		return nil, fmt.Errorf("opening the release database: %w", err)
	}
	if err := s.createTables(ctx); err != nil {
		s.Close()
		if strings.Contains(err.Error(), "server refused TLS connection") { // pgx exports no type for it
			err = fmt.Errorf("%w; release records hold Secrets, so set sslmode=disable only if the network is trusted", err)
		}
		return nil, fmt.Errorf("opening the release database: %w", err)
	}
	return s, nil
}

// ready refuses a nil or zero Store.
func (s *Store) ready() error {
	if s == nil || s.locker == nil {
		return errors.New("the store was not made by postgres.Open")
	}
	return nil
}

// Close ends the store's connections. Unlock first, or the locks stay until
// they expire.
func (s *Store) Close() {
	if s == nil || s.records == nil {
		return
	}
	s.records.Close()
	s.locks.Close()
}

// Lock implements [storage.Store].
func (s *Store) Lock(ctx context.Context, key release.Key, holder string) (context.Context, func(context.Context) error, error) {
	if err := s.ready(); err != nil {
		return nil, nil, err
	}
	return s.locker.Lock(ctx, key, holder, nil)
}

// withRetries calls try again, for about six seconds, while the connection or
// the server fails in a way that may pass. try learns whether it ran before, in
// which case that run may have taken effect.
func withRetries(ctx context.Context, try func(again bool) error) error {
	const retries = 8
	for attempt := range retry.Attempts(ctx, 25*time.Millisecond, 4*time.Second) {
		if err := try(attempt > 0); err == nil || !transient(err) || attempt == retries {
			return err
		}
	}
	return context.Cause(ctx)
}

func transient(err error) bool {
	if code := sqlState(err); code != "" {
		// Connection trouble, a rolled back transaction, a server that is
		// stopping or starting, or too many connections.
		return strings.HasPrefix(code, "08") || strings.HasPrefix(code, "40") || strings.HasPrefix(code, "57P0") || code == "53300"
	}
	return pgconn.SafeToRetry(err) || errors.Is(err, io.EOF) || errors.Is(err, io.ErrUnexpectedEOF) || errors.As(err, new(net.Error))
}

func sqlState(err error) string {
	if refusal, ok := errors.AsType[*pgconn.PgError](err); ok {
		return refusal.Code
	}
	return ""
}
