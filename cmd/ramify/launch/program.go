package launch

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
)

// StartProgram runs a program that is not ramify, in dir and with more variables, and does not wait until it is ready.
// All its output goes to name.log there. It cannot be restarted.
func StartProgram(name, dir string, variables []string, program string, args ...string) (*Process, error) {
	p := &Process{Name: name, LogFile: filepath.Join(dir, name+".log")}
	log, err := os.OpenFile(p.LogFile, os.O_WRONLY|os.O_CREATE|os.O_APPEND, 0o600)
	if err != nil {
		return nil, err
	}
	defer log.Close()
	cmd := exec.Command(program, args...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), variables...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = log, log, childAttributes()
	if p.child, err = spawn(cmd); err != nil {
		return nil, fmt.Errorf("starting %s: %w", name, err)
	}
	return p, nil
}
