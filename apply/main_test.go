package apply_test

import (
	"testing"

	"github.com/fairlead-sdk/fairlead/internal/testing/testcluster"
)

func TestMain(m *testing.M) { testcluster.Main(m) }
