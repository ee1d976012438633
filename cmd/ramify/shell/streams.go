//go:build linux || darwin

package shell

import (
	"io"
	"os"
	"os/exec"
	"sync"
	"time"
)

// pipePatience is how long the streams stay open after a command has ended, if something that it started still holds them.
const pipePatience = time.Second

// streams copies a command's input and output. Package exec would close them when the shell exits,
// which would cut off the programs that are still using their time to stop.
type streams struct {
	// ours and theirs are the ends of the pipes.
	ours, theirs []*os.File
	copying      sync.WaitGroup
}

// start starts the command with the job's streams.
func (s *streams) start(cmd *exec.Cmd, job Job) (err error) {
	defer func() { closeAll(s.theirs) }()
	if cmd.Stdin, err = s.input(job.Stdin); err != nil {
		return err
	}
	if cmd.Stdout, err = s.output(job.Stdout); err != nil {
		return err
	}
	if cmd.Stderr, err = s.output(job.Stderr); err != nil {
		return err
	}
	return cmd.Start()
}

func (s *streams) input(text []byte) (*os.File, error) {
	theirs, ours, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	// A command need not read its input.
	s.copy(ours, theirs, func() { _, _ = ours.Write(text) })
	return theirs, nil
}

// output gives a file to the command as it is. If any other writer fails, the command meets a closed pipe.
func (s *streams) output(to io.Writer) (*os.File, error) {
	if file, ok := to.(*os.File); ok {
		return file, nil
	}
	ours, theirs, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	s.copy(ours, theirs, func() { _, _ = io.Copy(to, ours) })
	return theirs, nil
}

// copy runs the transfer for one pipe, and then closes our end.
func (s *streams) copy(ours, theirs *os.File, transfer func()) {
	s.ours, s.theirs = append(s.ours, ours), append(s.theirs, theirs)
	s.copying.Go(func() {
		defer ours.Close()
		transfer()
	})
}

// finish waits for the transfers, and ends those that take longer than pipePatience.
func (s *streams) finish() {
	for _, end := range s.ours {
		// This fails only for an end whose transfer is over.
		_ = end.SetDeadline(time.Now().Add(pipePatience))
	}
	s.copying.Wait()
}
