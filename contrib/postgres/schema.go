// Package postgres moves data between Kafka and PostgreSQL exactly once.
//
// A sink ([Schema.RunSink]) writes your rows and its offsets in one database transaction. An
// outbox goes the other way: [Schema.Enqueue] stores messages in your own transaction, and a
// relay ([Schema.RunRelay]) publishes them. Both need PostgreSQL 13 or later.
package postgres

import (
	"context"
	_ "embed"
	"fmt"
	"strings"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
)

// schemaVersion is that of the tables that this package creates and understands.
const schemaVersion = 1

//go:embed schema.sql
var tables string

// Schema is this package's tables in one database schema. It is safe for concurrent use.
type Schema struct {
	pool   *pgxpool.Pool
	quoted string
}

// Open creates the schema and the tables if they are missing, and otherwise checks their
// version. The name is used as it is, whatever characters it has. The pool stays the caller's.
func Open(ctx context.Context, pool *pgxpool.Pool, name string) (*Schema, error) {
	const maxName = 63 // PostgreSQL would cut a longer one short
	if name == "" || len(name) > maxName || strings.Contains(name, "\x00") {
		return nil, fmt.Errorf(`postgres: %.80q is not a schema name: use 1 to %d bytes, such as "semel"`, name, maxName)
	}
	if pool == nil {
		return nil, fmt.Errorf("postgres: schema %q: the pool is nil", name)
	}
	s := &Schema{pool: pool, quoted: pgx.Identifier{name}.Sanitize()}
	err := pgx.BeginTxFunc(ctx, pool, pgx.TxOptions{IsoLevel: pgx.ReadCommitted}, func(tx pgx.Tx) error { return s.install(ctx, tx, name) })
	if err != nil {
		return nil, fmt.Errorf("postgres: schema %q: %w", name, err)
	}
	return s, nil
}

// install looks before it creates, as IF NOT EXISTS would need the right to create.
func (s *Schema) install(ctx context.Context, tx pgx.Tx, name string) error {
	if _, err := tx.Exec(ctx, `SELECT pg_advisory_xact_lock(hashtextextended('semel ' || $1, 0))`, name); err != nil {
		return err
	}
	var hasSchema, hasTables bool
	err := tx.QueryRow(ctx, `SELECT EXISTS (SELECT FROM pg_namespace WHERE nspname = $1),
		EXISTS (SELECT FROM pg_tables WHERE schemaname = $1 AND tablename = 'semel_version')`, name).Scan(&hasSchema, &hasTables)
	switch {
	case err != nil:
	case !hasSchema:
		_, err = tx.Exec(ctx, s.sql("CREATE SCHEMA {schema};\n"+tables))
	case !hasTables:
		_, err = tx.Exec(ctx, s.sql(tables))
	default:
		var version int
		err = tx.QueryRow(ctx, s.sql(`SELECT version FROM {schema}.semel_version`)).Scan(&version)
		if err == nil && version != schemaVersion {
			err = fmt.Errorf("its tables have version %d, and this release knows only version %d: upgrade the program", version, schemaVersion)
		}
	}
	return err
}

// sql fills in the schema's name. Nothing else ever becomes part of a statement.
func (s *Schema) sql(statement string) string {
	return strings.ReplaceAll(statement, "{schema}", s.quoted)
}
