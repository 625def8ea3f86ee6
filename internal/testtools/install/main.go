// Install fetches the programs that the tests run, so that no test's time limit
// has to cover a download or a build, and says which tests will be left out.
// Its arguments name the programs; with none, it fetches all.
package main

import (
	"fmt"
	"os"

	"github.com/fairlead-sdk/fairlead/internal/testtools"
)

func main() {
	names := os.Args[1:]
	if len(names) == 0 {
		names = testtools.Names()
	}
	for _, name := range names {
		switch _, err := testtools.Find(name); {
		case testtools.Tolerable(err):
			fmt.Printf("*** LEFT OUT: the tests that need %s, because %v\n", name, err)
		case err != nil:
			fmt.Fprintln(os.Stderr, "Error:", err)
			os.Exit(1)
		}
	}
}
