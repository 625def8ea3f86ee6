package postgres

import (
	"context"
	"encoding/json"
	"errors"

	"github.com/jackc/pgx/v5"

	"github.com/fairlead-sdk/fairlead/internal/lease"
	"github.com/fairlead-sdk/fairlead/internal/storedname"
	"github.com/fairlead-sdk/fairlead/release"
)

// locks keeps each lease as a row of releases_v1 whose owner is not Helm, so it
// needs no table or right of its own. The token is in status, and version counts
// heartbeats.
type locks struct{ store *Store }

const (
	whereKey       = ` WHERE key = $1 AND namespace = $2`
	whereUnchanged = whereKey + ` AND status = $3 AND version::text = $4`
	lockColumns    = ` body, status, version::text`
	returningLock  = ` RETURNING` + lockColumns

	insufficientPrivilege = "42501" // row security too
)

func lockBody(r lease.Record) string {
	body, _ := json.Marshal(map[string]any{"holder": r.Holder, "expiry": r.Expiry}) // a string and a number
	return string(body)
}

// one runs a statement that returns the lock's row, or none if it has changed.
func (l locks) one(ctx context.Context, key release.Key, statement string, args ...any) (r lease.Record, err error) {
	var body []byte
	err = withRetries(ctx, func(bool) error {
		return l.store.locks.QueryRow(ctx, statement, append([]any{storedname.Lock(key.Name), key.Namespace}, args...)...).Scan(&body, &r.Token, &r.Version)
	})
	if errors.Is(err, pgx.ErrNoRows) {
		return r, lease.ErrChanged
	}
	if sqlState(err) == insufficientPrivilege {
		return r, &lease.RefusedError{Err: err}
	}
	var described lease.Record
	_ = json.Unmarshal(body, &described) // a lock that names no holder still expires
	r.ID, r.Holder, r.Expiry = r.Token, described.Holder, described.Expiry
	return r, err
}

func (l locks) Create(ctx context.Context, key release.Key, r lease.Record) (lease.Record, error) {
	return l.one(ctx, key, `INSERT INTO releases_v1 (key, namespace, name, status, body, version, type, owner, createdat)
		VALUES ($1, $2, $3, $4, $5, 0, 'fairlead/lock.v1', 'fairlead', `+now+`) ON CONFLICT DO NOTHING`+returningLock,
		key.Name, r.Token, lockBody(r))
}

func (l locks) Read(ctx context.Context, key release.Key) (lease.Record, error) {
	return l.one(ctx, key, `SELECT`+lockColumns+` FROM releases_v1`+whereKey)
}

func (l locks) Update(ctx context.Context, key release.Key, r lease.Record) (lease.Record, error) {
	return l.one(ctx, key, `UPDATE releases_v1 SET status = $5, body = $6, version = version + 1, modifiedat = `+now+whereUnchanged+returningLock,
		r.ID, r.Version, r.Token, lockBody(r))
}

func (l locks) Delete(ctx context.Context, key release.Key, r lease.Record) error {
	_, err := l.one(ctx, key, `DELETE FROM releases_v1`+whereUnchanged+returningLock, r.ID, r.Version)
	return err
}
