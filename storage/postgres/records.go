package postgres

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"maps"
	"time"

	"github.com/jackc/pgx/v5"

	"github.com/fairlead-sdk/fairlead/internal/storedname"
	"github.com/fairlead-sdk/fairlead/internal/writegate"
	"github.com/fairlead-sdk/fairlead/release"
	"github.com/fairlead-sdk/fairlead/storage"
	"github.com/fairlead-sdk/fairlead/storage/internal/systemlabel"
)

const (
	now          = `floor(extract(epoch FROM now()))::integer`
	labelsColumn = `(SELECT json_object_agg(l.key, l.value) FROM custom_labels_v1 l
		WHERE l.releasekey = r.key AND l.releasenamespace = r.namespace AND l.key IS NOT NULL)`
	// xmin is the transaction that last wrote the row.
	selectEntries = `SELECT namespace, name, version, status, ` + labelsColumn + `, greatest(0, ` + now + ` - createdat), xmin::text
		FROM releases_v1 r WHERE owner = 'helm' AND `
)

func wrap(doing string, key release.Key, revision int, err error) error {
	if err != nil {
		err = fmt.Errorf("%s release %s revision %d in the database: %w", doing, key, revision, err)
	}
	return err
}

func withoutSystem(labels map[string]string) map[string]string {
	if maps.DeleteFunc(labels, func(name, _ string) bool { return systemlabel.Is(name) }); len(labels) > 0 {
		return labels
	}
	return nil
}

func scanEntries(rows pgx.Rows, err error) ([]storage.Entry, error) {
	if err != nil {
		return nil, err
	}
	return pgx.AppendRows([]storage.Entry(nil), rows, func(row pgx.CollectableRow) (e storage.Entry, err error) {
		var age int64
		err = row.Scan(&e.Key.Namespace, &e.Key.Name, &e.Revision, &e.Status, &e.Labels, &age, &e.Version)
		e.Labels, e.Age = withoutSystem(e.Labels), time.Duration(age)*time.Second
		return e, err
	})
}

// History implements [storage.Store].
func (s *Store) History(ctx context.Context, key release.Key) (entries []storage.Entry, err error) {
	if err := s.ready(); err != nil {
		return nil, err
	}
	if err := key.Validate(); err != nil {
		return nil, err
	}
	err = withRetries(ctx, func(bool) (err error) {
		entries, err = scanEntries(s.records.Query(ctx, selectEntries+`namespace = $1 AND name = $2 ORDER BY version`, key.Location().Namespace, key.Name))
		return err
	})
	if err != nil {
		return nil, fmt.Errorf("reading the history of release %s in the database: %w", key, err)
	}
	return entries, nil
}

func (s *Store) read(ctx context.Context, key release.Key, revision int) (payload []byte, labels map[string]string, err error) {
	err = withRetries(ctx, func(bool) error {
		return s.records.QueryRow(ctx, `SELECT body, `+labelsColumn+` FROM releases_v1 r WHERE key = $1 AND namespace = $2`,
			storedname.Record(key.Name, revision), key.Location().Namespace).Scan(&payload, &labels)
	})
	if errors.Is(err, pgx.ErrNoRows) {
		err = storage.ErrNotFound
	}
	return payload, withoutSystem(labels), err
}

// Get implements [storage.Store].
func (s *Store) Get(ctx context.Context, key release.Key, revision int) (*release.Release, error) {
	if err := s.ready(); err != nil {
		return nil, err
	}
	if err := key.Validate(); err != nil {
		return nil, err
	}
	payload, labels, err := s.read(ctx, key, revision)
	if err != nil {
		return nil, wrap("reading", key, revision, err)
	}
	r, err := s.codec.Decode(payload)
	if err != nil {
		return nil, &storage.CorruptError{Key: key, Revision: revision, Err: err}
	}
	r.Key, r.Revision, r.Labels = r.FoundAt(key), revision, labels
	return r, nil
}

// List implements [storage.Store], from one snapshot of the database.
func (s *Store) List(ctx context.Context, q storage.Query) (summaries []release.Summary, err error) {
	if err := s.ready(); err != nil {
		return nil, err
	}
	var corrupt []error
	err = withRetries(ctx, func(bool) error {
		snapshot := pgx.TxOptions{IsoLevel: pgx.RepeatableRead, AccessMode: pgx.ReadOnly}
		return pgx.BeginTxFunc(ctx, s.records, snapshot, func(tx pgx.Tx) error {
			entries, err := scanEntries(tx.Query(ctx, selectEntries+`$1::text IN ('', namespace)`, q.Namespace))
			if err == nil {
				entries, err = q.Select(entries)
			}
			if err == nil {
				summaries, corrupt, err = s.summarize(ctx, tx, entries)
			}
			return err
		})
	})
	if err != nil {
		return nil, fmt.Errorf("listing releases in the database: %w", err)
	}
	return summaries, errors.Join(corrupt...)
}

// summarize holds one record in memory at a time.
func (s *Store) summarize(ctx context.Context, tx pgx.Tx, entries []storage.Entry) (summaries []release.Summary, corrupt []error, err error) {
	var batch pgx.Batch
	var payload []byte
	for _, e := range entries {
		batch.Queue(`SELECT body FROM releases_v1 WHERE key = $1 AND namespace = $2`, storedname.Record(e.Key.Name, e.Revision), e.Key.Namespace).
			QueryRow(func(row pgx.Row) error {
				if err := row.Scan(&payload); err != nil {
					return err
				}
				if summary, err := s.codec.Summarize(bytes.NewReader(payload)); err != nil {
					corrupt = append(corrupt, &storage.CorruptError{Key: e.Key, Revision: e.Revision, Err: err})
				} else {
					summaries = append(summaries, e.Describe(summary))
				}
				return nil
			})
	}
	err = tx.SendBatch(ctx, &batch).Close()
	return summaries, corrupt, err
}

// Each write is one statement, so a record and its labels change together.
const (
	insertRow = `INSERT INTO releases_v1 (key, namespace, name, version, status, body, type, owner, createdat, modifiedat)
		VALUES ($1, $2, $3, $4, $5, $6, '` + storedname.RecordType + `', 'helm', ` + now + `, 0) ON CONFLICT DO NOTHING`
	updateRow = `UPDATE releases_v1 SET name = $3, version = $4, status = $5, body = $6, modifiedat = ` + now + `
		WHERE key = $1 AND namespace = $2`
	withLabels = `WITH r AS (%s RETURNING key, namespace),
		cleared AS (DELETE FROM custom_labels_v1 USING r WHERE releasekey = r.key AND releasenamespace = r.namespace),
		labelled AS (INSERT INTO custom_labels_v1 (releasekey, releasenamespace, key, value)
			SELECT r.key, r.namespace, l.key, l.value FROM r, unnest($7::text[], $8::text[]) AS l (key, value))
		SELECT count(*) = 1 FROM r`
	deleteRow = `WITH cleared AS (DELETE FROM custom_labels_v1 WHERE releasekey = $1 AND releasenamespace = $2)
		DELETE FROM releases_v1 WHERE key = $1 AND namespace = $2`

	valueTooLong = "22001"
)

// Create implements [storage.Store].
func (s *Store) Create(ctx context.Context, r *release.Release) error {
	return s.write(ctx, r, "creating", insertRow, storage.ErrExists)
}

// Update implements [storage.Store].
func (s *Store) Update(ctx context.Context, r *release.Release) error {
	return s.write(ctx, r, "updating", updateRow, storage.ErrNotFound)
}

// write fails with noRow if the statement has no effect.
func (s *Store) write(ctx context.Context, r *release.Release, doing, statement string, noRow error) error {
	if err := s.ready(); err != nil {
		return err
	}
	if err := storage.Validate(r); err != nil {
		return err
	}
	if r.Incomplete() {
		return wrap(doing, r.Key, r.Revision, release.ErrIncomplete)
	}
	if len(r.OwnerReferences) > 0 {
		return wrap(doing, r.Key, r.Revision, fmt.Errorf("%w: a record in PostgreSQL cannot have owner references", storage.ErrInvalid))
	}
	payload, err := s.codec.Encode(r)
	if err != nil {
		return wrap(doing, r.Key, r.Revision, err)
	}
	var names, values []string
	for name, value := range r.Labels {
		names, values = append(names, name), append(values, value)
	}
	var written, retried bool
	try := func(again bool) error {
		if err := writegate.Wait(ctx); err != nil {
			return err
		}
		retried = retried || again
		return s.records.QueryRow(ctx, fmt.Sprintf(withLabels, statement), storedname.Record(r.Name, r.Revision), r.Location().Namespace,
			r.Name, r.Revision, string(r.Status), string(payload), names, values).Scan(&written)
	}
	if err = withRetries(ctx, try); sqlState(err) == valueTooLong {
		if err = s.widenLabels(ctx); err == nil {
			err = withRetries(ctx, try)
		}
	}
	if err == nil && !written && retried { // the row may be our own, if a reply was lost
		var stored []byte
		stored, _, err = s.read(ctx, r.Key, r.Revision)
		written = bytes.Equal(stored, payload)
	}
	if err == nil && !written {
		err = noRow
	}
	return wrap(doing, r.Key, r.Revision, err)
}

// Delete implements [storage.Store].
func (s *Store) Delete(ctx context.Context, key release.Key, revision int) error {
	if err := s.ready(); err != nil {
		return err
	}
	if err := key.Validate(); err != nil {
		return err
	}
	return wrap("deleting", key, revision, withRetries(ctx, func(bool) error {
		if err := writegate.Wait(ctx); err != nil {
			return err
		}
		_, err := s.records.Exec(ctx, deleteRow, storedname.Record(key.Name, revision), key.Location().Namespace)
		return err
	}))
}
