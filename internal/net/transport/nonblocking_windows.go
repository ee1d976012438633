package transport

// writeNow takes nothing, since Go's sockets on Windows have no such call. Every write is then finished by a goroutine.
func writeNow(uintptr, []byte) (int, error) { return 0, nil }
