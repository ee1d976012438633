package storage

import "sort"

// termRun says that entries have this term from first until the next run.
type termRun struct{ first, term uint64 }

// termRuns ascend by first. No method changes what an earlier copy sees,
// provided that only the newest copy is extended.
type termRuns []termRun

// upTo counts the runs that begin at or below index.
func (t termRuns) upTo(index uint64) int {
	return sort.Search(len(t), func(i int) bool { return t[i].first > index })
}

// at returns the term of an index that the runs cover.
func (t termRuns) at(index uint64) uint64 { return t[t.upTo(index)-1].term }

func (t termRuns) extend(index, term uint64) termRuns {
	if len(t) > 0 && t[len(t)-1].term == term {
		return t
	}
	return append(t, termRun{first: index, term: term})
}

// from drops the runs that end below an index that the runs cover.
func (t termRuns) from(index uint64) termRuns { return t[t.upTo(index)-1:] }
