// Package work measures what a loop does in one turn, so that no input can keep it from its heartbeats,
// and no queue from its neighbours. The measure is an estimate and reads no clock, so a simulation repeats exactly.
package work

// Units is an amount of work. One unit takes about a nanosecond.
type Units int64

// What common steps cost.
const (
	Microsecond Units = 1000
	Millisecond       = 1000 * Microsecond
	// Item is one pass of a simple loop: over a run of offsets, a batch, an app or a queue.
	Item Units = 100
)

// Items is the cost of so many of them.
func Items(count int) Units { return Units(count) * Item }

// Budget is the work that may still be done. Its holder does a small step, spends the cost, and stops once the budget is spent.
// So a budget that is not spent always allows one more step, which may overdraw it.
type Budget struct{ left Units }

// NewBudget allows so much work.
func NewBudget(allowed Units) Budget { return Budget{allowed} }

// Unlimited is a budget for work that holds nothing else up.
func Unlimited() Budget { return Budget{1 << 62} }

// Spend takes the cost of a step.
func (b *Budget) Spend(cost Units) { b.left -= cost }

// Spent reports whether it is time to stop.
func (b *Budget) Spent() bool { return b.left <= 0 }

// Left returns the work that remains, which is negative if the budget is overdrawn.
func (b *Budget) Left() Units { return b.left }
