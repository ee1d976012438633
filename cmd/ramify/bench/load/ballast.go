package load

const (
	ballastForEachConsumer = 256 << 10
	maxBallast             = 256 << 20
)

// ballast keeps the collector from dominating a run, for every broker alike. This process stands for thousands of
// clients, and each collection scans the stacks of them all. Memory that is never touched counts as live,
// so for as long as it is kept, that much more garbage may gather between collections.
func ballast(consumers int) []byte {
	return make([]byte, min(consumers*ballastForEachConsumer, maxBallast))
}
