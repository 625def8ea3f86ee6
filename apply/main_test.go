package apply_test

import (
	"testing"

	"github.com/fairlead-sdk/fairlead/internal/testcluster"
)

func TestMain(m *testing.M) { testcluster.Main(m) }
