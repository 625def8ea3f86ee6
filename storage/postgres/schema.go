package postgres

import (
	"context"
	"fmt"

	"github.com/jackc/pgx/v5"
)

// Helm creates a table unless gorp_migrations names it, so each table comes
// with its row there. Row security is on with no policy, as under Helm: only the
// owner sees any row until an administrator adds policies.
var tables = []struct{ name, migration, definition string }{
	{"releases_v1", "init", `
		CREATE TABLE releases_v1 (
			key        varchar(90),
			type       varchar(64) NOT NULL,
			body       text        NOT NULL,
			name       varchar(64) NOT NULL,
			namespace  varchar(64) NOT NULL,
			version    integer     NOT NULL,
			status     text        NOT NULL,
			owner      text        NOT NULL,
			createdat  integer     NOT NULL,
			modifiedat integer     NOT NULL DEFAULT 0,
			PRIMARY KEY (key, namespace));
		CREATE INDEX ON releases_v1 (namespace, name)`},
	{"custom_labels_v1", "custom_labels", `
		CREATE TABLE custom_labels_v1 (
			releasekey       varchar(90),
			releasenamespace varchar(67),
			key              varchar(317),
			value            varchar(63));
		CREATE INDEX ON custom_labels_v1 (releasekey, releasenamespace)`},
}

// schemaLock is the advisory lock under which stores create tables in turn.
const schemaLock = 0x666169726c656164 // "fairlead"

func (s *Store) createTables(ctx context.Context) error {
	// Looking first lets a user without the right to create anything go on.
	var ready bool
	const look = `SELECT to_regclass('releases_v1') IS NOT NULL AND to_regclass('custom_labels_v1') IS NOT NULL`
	if err := s.records.QueryRow(ctx, look).Scan(&ready); err != nil || ready {
		return err
	}
	return pgx.BeginFunc(ctx, s.records, func(tx pgx.Tx) error {
		if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock($1)`, int64(schemaLock)); err != nil {
			return err
		}
		if _, err := tx.Exec(ctx, `CREATE TABLE IF NOT EXISTS gorp_migrations (id text PRIMARY KEY, applied_at timestamptz)`); err != nil {
			return err
		}
		for _, table := range tables {
			added, err := tx.Exec(ctx, `INSERT INTO gorp_migrations VALUES ($1, now()) ON CONFLICT DO NOTHING`, table.migration)
			if err == nil && added.RowsAffected() == 1 {
				_, err = tx.Exec(ctx, fmt.Sprintf(`%s;
					ALTER TABLE %[2]s ENABLE ROW LEVEL SECURITY;
					GRANT SELECT, INSERT, UPDATE, DELETE ON %[2]s TO PUBLIC`, table.definition, table.name))
			}
			if err != nil {
				return fmt.Errorf("creating table %s: %w", table.name, err)
			}
		}
		return nil
	})
}

// widenLabels makes room for the labels of a release with a long name: in a
// table that Helm made, their key column is shorter than the records' own.
func (s *Store) widenLabels(ctx context.Context) error {
	const widen = `ALTER TABLE custom_labels_v1 ALTER COLUMN releasekey TYPE varchar(90)`
	if _, err := s.records.Exec(ctx, widen); err != nil {
		return fmt.Errorf("to store labels for a release name this long, the table's owner must run %q: %w", widen, err)
	}
	return nil
}
