package load

import (
	"math/bits"
	"slices"
)

// maxHoles bounds the holes that a stream remembers. A late message of a forgotten hole counts as missing and as a duplicate.
const maxHoles = 256

// stream checks that one consumer sees 0, 1, 2 and so on.
type stream struct {
	next uint64
	// skipped counts the numbers below next that have not come, and holes has the latest of them, in order.
	skipped               uint64
	holes                 []hole
	duplicates, reordered uint64
}

type hole struct{ first, end uint64 }

func (s *stream) see(n uint64) {
	if n < s.next {
		s.seeLate(n)
	} else if n > s.next {
		s.skipped += n - s.next
		s.holes = append(s.holes, hole{s.next, n})
	}
	s.next = max(s.next, n+1)
	if len(s.holes) > maxHoles {
		s.holes = s.holes[1:]
	}
}

func (s *stream) seeLate(n uint64) {
	i := slices.IndexFunc(s.holes, func(h hole) bool { return h.first <= n && n < h.end })
	if i < 0 {
		s.duplicates++
		return
	}
	s.skipped--
	s.reordered++
	rest := []hole{{s.holes[i].first, n}, {n + 1, s.holes[i].end}}
	s.holes = slices.Replace(s.holes, i, i+1, slices.DeleteFunc(rest, func(h hole) bool { return h.first == h.end })...)
}

// addTo adds the stream's counts to a result, given how many numbers it should have seen.
func (s *stream) addTo(result *Result, expected uint64) {
	seen := s.next - s.skipped
	if s.next > expected {
		result.Strays++
		seen = min(seen-1, expected)
	}
	result.Deliveries += seen
	result.Missing += expected - seen
	result.Duplicates += s.duplicates
	result.Reordered += s.reordered
}

// ledger checks that several consumers, between them, see each number once. It has a bit for each.
type ledger struct {
	seen                 []uint64
	distinct, duplicates uint64
}

func (l *ledger) see(n uint64) {
	word, bit := int(n/64), uint64(1)<<(n%64)
	if word >= len(l.seen) {
		l.seen = append(l.seen, make([]uint64, word+1-len(l.seen))...)
	}
	if l.seen[word]&bit != 0 {
		l.duplicates++
		return
	}
	l.seen[word] |= bit
	l.distinct++
}

// addTo adds the ledger's counts to a result, given how many numbers it should have seen.
func (l *ledger) addTo(result *Result, expected uint64) {
	var strays uint64
	for word, below := int(expected/64), expected%64; word < len(l.seen); word, below = word+1, 0 {
		strays += uint64(bits.OnesCount64(l.seen[word] >> below))
	}
	result.Strays += strays
	result.Deliveries += l.distinct - strays
	result.Missing += expected - (l.distinct - strays)
	result.Duplicates += l.duplicates
}
