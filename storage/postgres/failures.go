package postgres

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"

	"github.com/fairlead-sdk/fairlead/internal/storedname"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
)

var _ storage.FailureStore = (*Store)(nil)

// Failures implements [storage.FailureStore]. A damaged count is no count. Like a
// lock, the count is a row of releases_v1 whose owner is not Helm.
func (s *Store) Failures(ctx context.Context, key release.Key) (f storage.Failures, err error) {
	if err := errors.Join(s.ready(), key.Validate()); err != nil {
		return f, err
	}
	var body []byte
	err = withRetries(ctx, func(bool) error {
		return s.records.QueryRow(ctx, `SELECT body FROM releases_v1`+whereKey, storedname.Failures(key.Name), key.Location().Namespace).Scan(&body)
	})
	if err != nil && !errors.Is(err, pgx.ErrNoRows) {
		return f, fmt.Errorf("reading the failures of release %s in the database: %w", key, err)
	}
	_ = json.Unmarshal(body, &f)
	return f, nil
}

// SetFailures implements [storage.FailureStore].
func (s *Store) SetFailures(ctx context.Context, key release.Key, f storage.Failures) error {
	if err := errors.Join(s.ready(), key.Validate()); err != nil {
		return err
	}
	body, _ := json.Marshal(f) // holds only strings and numbers
	err := withRetries(ctx, func(bool) (err error) {
		if f == (storage.Failures{}) {
			_, err = s.records.Exec(ctx, `DELETE FROM releases_v1`+whereKey, storedname.Failures(key.Name), key.Location().Namespace)
			return err
		}
		_, err = s.records.Exec(ctx, `INSERT INTO releases_v1 (key, namespace, name, status, body, version, type, owner, createdat)
			VALUES ($1, $2, $3, '', $4, 0, 'fairlead/failures.v1', 'fairlead', `+now+`) ON CONFLICT (key, namespace) DO UPDATE SET body = $4`,
			storedname.Failures(key.Name), key.Location().Namespace, key.Name, string(body))
		return err
	})
	if err != nil {
		return fmt.Errorf("recording the failures of release %s in the database: %w", key, err)
	}
	return nil
}
