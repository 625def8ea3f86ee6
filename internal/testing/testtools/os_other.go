//go:build !unix

package testtools

import (
	"errors"
	"os"
	"os/exec"
)

func lock(*os.File) error {
	return errors.New("the test programs need Linux or macOS; elsewhere, use go test -short")
}

func ownGroup(*exec.Cmd) {}
