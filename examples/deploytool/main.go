// Deploytool is a Helm-class command-line tool built on fairlead's public API.
// It holds flags and printing only; everything else is done by the SDK.
//
// It exits with 0 on success, 1 on an error, and 2 when diff or drift finds a
// difference.
package main

import (
	"context"
	"os"
	"os/signal"
	"syscall"

	_ "github.com/fairlead-sdk/fairlead/examples/deploytool/heap"
)

func main() {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	// The first signal cancels the run, which still records its outcome. With
	// the handler gone, a second one ends the process.
	context.AfterFunc(ctx, stop)
	t := &tool{stdin: os.Stdin, stdout: os.Stdout, stderr: os.Stderr, getenv: os.Getenv}
	os.Exit(t.run(ctx, os.Args[1:]))
}
