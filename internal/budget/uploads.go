package budget

import (
	"cmp"
	"slices"
	"sync/atomic"
	"time"
)

// SlowestUpload is the rate, in bytes a second, that an upload must keep up if others need its memory.
const SlowestUpload = 256 << 10

// maxLead bounds an upload's lead, and is what it starts with. So it may stall for 10 s, however fast it was before.
const maxLead = 10 * SlowestUpload

// upload is the part of an Account that follows how fast a large frame arrives.
type upload struct {
	isUpload bool
	// lead is the bytes by which the upload is ahead of SlowestUpload. Arrived raises it, and each review lowers it.
	lead atomic.Int64
}

// NextSize returns the size of the next buffer for a frame that has arrived in part. Its announced size is not trusted:
// the buffer is at most Small or four times what has arrived. All the copying between sizes comes to a third of the whole.
func NextSize(arrived, whole int) int {
	size := whole
	for size > Small && (size+3)/4 >= arrived {
		size = (size + 3) / 4
	}
	return size
}

// Upload opens an account for one frame that is arriving. It is a Reader that must also keep up SlowestUpload.
func (b *Budget) Upload(evict func()) *Account {
	a := b.Account(Receiving)
	a.isUpload = true
	a.lead.Store(maxLead)
	return a.register(evict)
}

// Arrived counts bytes of an upload.
func (a *Account) Arrived(size int) {
	if a != nil && a.isUpload {
		a.Moved()
		a.lead.Add(int64(size))
	}
}

// reviewPace reports whether the account is an upload that has used up its lead.
func (a *Account) reviewPace() (tooSlow bool) {
	const dueEachReview = SlowestUpload / int64(time.Second/ReviewEvery)
	if !a.isUpload {
		return false
	}
	lead := a.lead.Load()
	next := max(min(lead-dueEachReview, maxLead), 0)
	a.lead.Add(next - lead)
	return next == 0
}

// MakeRoom reports whether an upload of whole bytes may take more memory, which it may while the other uploads hold less than ceiling.
// To get there it evicts uploads that are slower, or as fast and larger, slowest first.
// Equal uploads do not evict each other, or none of them might ever finish.
func (a *Account) MakeRoom(whole int, ceiling int64) bool {
	b := a.budget
	if b.Used(Receiving) < ceiling || b.Admits(Receiving, whole) {
		return true
	}
	var rivals []candidate
	var held, spare int64
	lead := min(a.lead.Load(), maxLead)
	b.mu.Lock()
	for other := range b.readers {
		if !other.isUpload || other == a {
			continue
		}
		c := candidate{account: other, holding: other.Holding(), lead: min(other.lead.Load(), maxLead)}
		held += c.holding
		if c.lead < lead || c.lead == lead && c.holding > int64(whole) {
			rivals = append(rivals, c)
			spare += c.holding
		}
	}
	b.mu.Unlock()
	if a.closed.Load() || held-spare >= ceiling {
		return false
	}
	slices.SortFunc(rivals, func(x, y candidate) int {
		return cmp.Or(cmp.Compare(x.lead, y.lead), cmp.Compare(y.holding, x.holding))
	})
	for ; held >= ceiling; rivals = rivals[1:] {
		held -= rivals[0].holding
		rivals[0].account.evictNow()
	}
	return true
}
