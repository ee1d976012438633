package pipe

import (
	"io"
	"os"
)

// Reader is the file itself, since macOS cannot read a pipe without emptying it.
func Reader(file *os.File, _ func() error) (io.Reader, error) { return file, nil }
