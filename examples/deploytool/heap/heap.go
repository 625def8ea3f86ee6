// Package heap lets the heap of "deploytool template" reach 32 MB, and not 4,
// before it is first collected. Most renders end before that, and save a sixth of
// their processor time. It is a package of its own so that it is initialized
// before the libraries, whose initialization already fills the 4 MB.
package heap

import (
	"os"
	"runtime"
	"runtime/debug"
)

func init() {
	if len(os.Args) < 2 || os.Args[1] != "template" || os.Getenv("GOGC") != "" {
		return
	}
	usual := debug.SetGCPercent(800)
	runtime.AddCleanup(new([64]byte), func(percent int) { debug.SetGCPercent(percent) }, usual)
}
