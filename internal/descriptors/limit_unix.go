//go:build unix

package descriptors

import (
	"math"
	"syscall"
)

// Limit is the number of descriptors that this process may have. Go has raised it to the hard limit at the start.
func Limit() int {
	var limit syscall.Rlimit
	if syscall.Getrlimit(syscall.RLIMIT_NOFILE, &limit) != nil {
		return math.MaxInt32
	}
	return int(min(limit.Cur, math.MaxInt32))
}
