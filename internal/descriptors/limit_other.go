//go:build !unix

package descriptors

import "math"

// Limit is more than any process reaches, since this system sets none.
func Limit() int { return math.MaxInt32 }
