package filter

import "bytes"

const (
	// nearOffsets is how many places are tried one by one. For most texts that is all of them, and cheaper than making a table.
	nearOffsets = 256
	// windowOffsets is how many places one bit-parallel search judges.
	windowOffsets = 16 << 10
	wordBits      = 64
)

// find returns the leftmost offset at which p matches, or -1.
func (p *globPiece) find(text []byte) int {
	if p.wildcards == nil {
		return bytes.Index(text, p.text)
	}
	offsets := len(text) - len(p.text) + 1
	for offset := range min(offsets, nearOffsets) {
		if p.starts(text[offset:]) {
			return offset
		}
	}
	for from := nearOffsets; from < offsets; from += windowOffsets {
		if found := p.findAmong(text[from:], min(offsets-from, windowOffsets)); found >= 0 {
			return from + found
		}
	}
	return -1
}

// findAmong is find for the first offsets of text. It is the shift-and search, for 64 bytes of the piece at a time,
// so that a long piece on a long text does not cost the product of their lengths.
func (p *globPiece) findAmong(text []byte, offsets int) int {
	var missed [windowOffsets / wordBits]uint64
	for first := 0; first < len(p.text); first += wordBits {
		size := min(len(p.text)-first, wordBits)
		accepted := p.acceptedBy(first, size)
		last := first+size == len(p.text)
		// Bit i says that the text so far ends with the first i+1 bytes of this part.
		var matched uint64
		for i, c := range text[first : first+offsets+size-1] {
			matched = (matched<<1 | 1) & accepted[c]
			offset := uint(i - size + 1)
			whole := matched&(1<<(uint(size-1)%wordBits)) != 0
			switch {
			case last && whole && missed[offset/wordBits]&(1<<(offset%wordBits)) == 0:
				return int(offset)
			case !last && !whole && i >= size-1:
				missed[offset/wordBits] |= 1 << (offset % wordBits)
			}
		}
	}
	return -1
}

// acceptedBy has, for each byte, a bit for each of so many places of the piece that it matches.
func (p *globPiece) acceptedBy(first, size int) (accepted [256]uint64) {
	for i, wildcard := range p.wildcards[first : first+size] {
		if wildcard == nil {
			accepted[p.text[first+i]] |= 1 << i
			continue
		}
		for c := range accepted {
			if wildcard.has(byte(c)) {
				accepted[c] |= 1 << i
			}
		}
	}
	return accepted
}
