//go:build bench && !unix

package bench

import "testing"

func compareWide(t *testing.T, _ *table) { t.Skip("PostgreSQL is started only on Unix") }
