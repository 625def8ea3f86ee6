package testtools

import (
	"io"
	"os/exec"
	"strconv"
	"sync"
)

// Process is a server that cannot outlive the test binary.
type Process struct {
	exited   chan struct{}
	lifeline io.Closer
	watchdog *exec.Cmd
	stop     sync.Once
}

// The watchdog reads from a pipe that closes when the test binary ends, however it ends.
const watchdogScript = `read _; kill -s KILL -- "-$1"; shift; rm -rf -- "$@"`

// Start starts cmd in a process group of its own. On [Process.Stop], or when
// the test binary ends or is killed, the group is killed and the scratch
// directories are removed.
func Start(cmd *exec.Cmd, scratch ...string) (*Process, error) {
	ownGroup(cmd)
	if err := cmd.Start(); err != nil {
		return nil, err
	}
	p := &Process{exited: make(chan struct{})}
	go func() {
		_ = cmd.Wait() // a server ends by being killed
		close(p.exited)
	}()
	p.watchdog = exec.Command("sh", append([]string{"-c", watchdogScript, "watchdog", strconv.Itoa(cmd.Process.Pid)}, scratch...)...)
	ownGroup(p.watchdog)
	var err error
	if p.lifeline, err = p.watchdog.StdinPipe(); err == nil {
		err = p.watchdog.Start()
	}
	if err != nil {
		_ = cmd.Process.Kill()
		<-p.exited
		return nil, err
	}
	return p, nil
}

// Exited is closed when the process has ended.
func (p *Process) Exited() <-chan struct{} { return p.exited }

// Stop kills the process and waits for it to end. It may be called again.
func (p *Process) Stop() {
	p.stop.Do(func() {
		p.lifeline.Close()
		_ = p.watchdog.Wait() // fails only if the scratch directories could not be removed
		<-p.exited
	})
}
