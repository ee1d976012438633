package storage

import (
	"cmp"
	"slices"
)

// layer is a segment that may overlap others. Where two have the same index, the entry of the higher rank counts.
type layer struct {
	*cursor
	rank int
}

// flatten turns segments that may overlap, of which the later override the earlier,
// into ascending, disjoint ones. Only those that overlap are rewritten.
func (l *Log) flatten(segments []segment) ([]segment, error) {
	layers := make([]layer, len(segments))
	for rank, s := range segments {
		layers[rank] = layer{cursor: l.cache.cursor(s, copyReadAhead), rank: rank}
	}
	slices.SortStableFunc(layers, func(a, b layer) int { return cmp.Compare(a.segment.first, b.segment.first) })

	var flat []segment
	for len(layers) > 0 {
		n, last := 1, layers[0].segment.last
		for ; n < len(layers) && layers[n].segment.first <= last; n++ {
			last = max(last, layers[n].segment.last)
		}
		if n == 1 {
			flat = append(flat, layers[0].segment)
		} else {
			merged, err := l.merge(layers[:n])
			if err != nil {
				return nil, err
			}
			flat = append(flat, merged...)
		}
		layers = layers[n:]
	}
	return flat, nil
}

// merge copies the winning entries of layers, which are sorted by first index.
// It clears each layer when it is spent, to let go of its index and buffer.
func (l *Log) merge(layers []layer) ([]segment, error) {
	var out builder
	defer out.close()
	for index := uint64(1); ; {
		var winner Entry
		var winnerRank int
		for i, candidate := range layers {
			if candidate.cursor == nil {
				continue
			}
			if winner.Index != 0 && candidate.segment.first > winner.Index {
				break
			}
			e, ok, err := candidate.seek(index)
			switch {
			case err != nil:
				return nil, err
			case !ok:
				layers[i] = layer{}
			case winner.Index == 0, e.Index < winner.Index, e.Index == winner.Index && candidate.rank > winnerRank:
				winner, winnerRank = e, candidate.rank
			}
		}
		if winner.Index == 0 {
			err := out.seal()
			return out.sealed, err
		}
		if err := out.add(l, winner, l.segmentBytes); err != nil {
			return nil, err
		}
		index = winner.Index + 1
	}
}
