// Install fetches the programs that the tests run, so that no test's time limit
// has to cover a download or a build, and says which tests will be left out.
// Given names, it fetches only those programs and prints their paths.
package main

import (
	"fmt"
	"os"

	"github.com/fairlead-sdk/fairlead/internal/testing/testtools"
)

func main() {
	names, all := os.Args[1:], len(os.Args) == 1
	if all {
		names = testtools.Names()
	}
	for _, name := range names {
		switch path, err := testtools.Find(name); {
		case all && testtools.Tolerable(err):
			fmt.Printf("*** LEFT OUT: the tests that need %s, because %v\n", name, err)
		case err != nil:
			fmt.Fprintln(os.Stderr, "Error:", err)
			os.Exit(1)
		case !all:
			fmt.Println(path)
		}
	}
}
