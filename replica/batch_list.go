package replica

import (
	"iter"
	"slices"
	"sort"

	"github.com/ramify-mq/ramify/internal/wire"
)

// pageBatches bounds what one change of a list moves or copies.
const pageBatches = 128

// batchList has a queue's kept batches, in pages. They ascend by offset and by time. The zero value is empty.
type batchList struct {
	// pages ascend, and none is empty.
	pages []*batchPage
	// freezes counts the calls of freeze. A page from before the last is copied before it is changed.
	freezes int
}

type batchPage struct {
	batches []Batch
	// settled counts the batches that are held for no app.
	settled int
	// Every batch's entry is from lowIndex to highIndex.
	lowIndex, highIndex uint64
	// freezes is the list's count when the page was made.
	freezes int
}

func (p *batchPage) last() *Batch { return &p.batches[len(p.batches)-1] }

// note adds a new or changed batch to the page's summary.
func (p *batchPage) note(b *Batch) {
	p.lowIndex, p.highIndex = min(p.lowIndex, b.Index), max(p.highIndex, b.Index)
	if b.holds == 0 {
		p.settled++
	}
}

// freeze returns a copy that is only for reading, which another goroutine may do while the list changes.
func (l *batchList) freeze() batchList {
	l.freezes++
	return batchList{pages: slices.Clone(l.pages)}
}

// ownPage returns a page that may be changed.
func (l *batchList) ownPage(at int) *batchPage {
	if page := *l.pages[at]; page.freezes != l.freezes {
		page.batches = slices.Clone(page.batches)
		page.freezes = l.freezes
		l.pages[at] = new(page)
	}
	return l.pages[at]
}

func (l *batchList) append(b Batch) {
	if len(l.pages) == 0 || len(l.pages[len(l.pages)-1].batches) == pageBatches {
		l.pages = append(l.pages, &batchPage{lowIndex: b.Index, freezes: l.freezes})
	}
	page := l.ownPage(len(l.pages) - 1)
	page.batches = append(page.batches, b)
	page.note(&b)
}

func (l *batchList) len() (count int) {
	for _, page := range l.pages {
		count += len(page.batches)
	}
	return count
}

// search finds the first batch for which reached is true, by its page and its place there. It must be true for all later ones too.
func (l *batchList) search(reached func(*Batch) bool) (page, place int) {
	page = sort.Search(len(l.pages), func(i int) bool { return reached(l.pages[i].last()) })
	if page == len(l.pages) {
		return page, 0
	}
	batches := l.pages[page].batches
	return page, sort.Search(len(batches), func(i int) bool { return reached(&batches[i]) })
}

// first returns the batch that search finds, or nil.
func (l *batchList) first(reached func(*Batch) bool) *Batch {
	if page, place := l.search(reached); page < len(l.pages) {
		return &l.pages[page].batches[place]
	}
	return nil
}

func reaches(offset uint64) func(*Batch) bool {
	return func(b *Batch) bool { return b.Offsets().End > offset }
}

// from yields the batches that have this offset or a later one. It skips the pages that wanted refuses, unless wanted is nil.
func (l *batchList) from(offset uint64, wanted func(*batchPage) bool) iter.Seq[*Batch] {
	return func(yield func(*Batch) bool) {
		page, place := l.search(reaches(offset))
		for ; page < len(l.pages); page, place = page+1, 0 {
			if wanted != nil && !wanted(l.pages[page]) {
				continue
			}
			for batches := l.pages[page].batches; place < len(batches); place++ {
				if !yield(&batches[place]) {
					return
				}
			}
		}
	}
}

// firstSettled returns the first batch from an offset on that is held for no app, or nil.
func (l *batchList) firstSettled(offset uint64) *Batch {
	for b := range l.from(offset, func(page *batchPage) bool { return page.settled > 0 }) {
		if b.holds == 0 {
			return b
		}
	}
	return nil
}

// edit lets visit change each batch that has some of the offsets, and drops those that it does not keep. It counts the visits.
func (l *batchList) edit(offsets wire.Range, visit func(*Batch) (keep bool)) (visits int) {
	at, place := l.search(reaches(offsets.First))
	for ; at < len(l.pages) && l.pages[at].batches[place].Offset < offsets.End; place = 0 {
		page := l.ownPage(at)
		kept := place
		for ; place < len(page.batches) && page.batches[place].Offset < offsets.End; place++ {
			b := &page.batches[place]
			if b.holds == 0 {
				page.settled--
			}
			visits++
			if visit(b) {
				page.note(b)
				page.batches[kept] = *b
				kept++
			}
		}
		page.batches = slices.Delete(page.batches, kept, place)
		if len(page.batches) == 0 {
			l.pages = slices.Delete(l.pages, at, at+1)
			continue
		}
		// A few batches that outlive their neighbours must not keep a whole page's memory.
		if at < len(l.pages)-1 && len(page.batches) < cap(page.batches)/4 {
			page.batches = slices.Clone(page.batches)
		}
		at++
	}
	if len(l.pages) == 0 {
		l.pages = nil
	}
	return visits
}
