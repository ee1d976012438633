package filter

import (
	"bytes"
)

// glob is a pattern of like, cut at its stars. Every piece has a fixed length, so taking the leftmost place for each
// is always right, and no choice is ever taken back.
type glob struct {
	pieces []globPiece // one more than there are stars; the first and last are tied to the ends of the text
}

// globPiece matches one byte for each of its own: the same byte, except where it has a wildcard.
type globPiece struct {
	text []byte
	// wildcards is nil if there are none. Otherwise it is as long as text, and nil at each plain byte.
	wildcards []*byteSet
}

type byteSet [4]uint64

var everyByte = byteSet{^uint64(0), ^uint64(0), ^uint64(0), ^uint64(0)}

func (s *byteSet) has(c byte) bool { return s[c/64]&(1<<(c%64)) != 0 }

func (s *byteSet) addRange(from, to byte) {
	for c := int(min(from, to)); c <= int(max(from, to)); c++ {
		s[c/64] |= 1 << (c % 64)
	}
}

// compileGlob parses a pattern. As in Redis, every text is a valid one.
func compileGlob(pattern string) *glob {
	var g glob
	var piece globPiece
	for pattern != "" {
		c := pattern[0]
		pattern = pattern[1:]
		switch {
		case c == '*':
			g.pieces = append(g.pieces, piece)
			piece = globPiece{}
		case c == '?':
			piece.add(0, &everyByte)
		case c == '[':
			var class *byteSet
			class, pattern = cutClass(pattern)
			piece.add(0, class)
		case c == '\\' && pattern != "":
			piece.add(pattern[0], nil)
			pattern = pattern[1:]
		default:
			piece.add(c, nil)
		}
	}
	g.pieces = append(g.pieces, piece)
	return &g
}

// cutClass reads what follows a [. The end of the pattern closes a class too.
func cutClass(pattern string) (class *byteSet, rest string) {
	class = new(byteSet)
	negated := pattern != "" && pattern[0] == '^'
	if negated {
		pattern = pattern[1:]
	}
	for pattern != "" && pattern[0] != ']' {
		from, to, size := pattern[0], pattern[0], 1
		switch {
		case from == '\\' && len(pattern) >= 2:
			from, to, size = pattern[1], pattern[1], 2
		case len(pattern) >= 3 && pattern[1] == '-':
			to, size = pattern[2], 3
		}
		class.addRange(from, to)
		pattern = pattern[size:]
	}
	if negated {
		for i := range class {
			class[i] = ^class[i]
		}
	}
	return class, pattern[min(1, len(pattern)):]
}

func (p *globPiece) add(plain byte, wildcard *byteSet) {
	if wildcard != nil && p.wildcards == nil {
		p.wildcards = make([]*byteSet, len(p.text))
	}
	if p.wildcards != nil {
		p.wildcards = append(p.wildcards, wildcard)
	}
	p.text = append(p.text, plain)
}

func (p *globPiece) starts(text []byte) bool {
	if p.wildcards == nil || len(text) < len(p.text) {
		return bytes.HasPrefix(text, p.text)
	}
	for i, wildcard := range p.wildcards {
		if wildcard == nil && text[i] != p.text[i] || wildcard != nil && !wildcard.has(text[i]) {
			return false
		}
	}
	return true
}

func (g *glob) match(text []byte) bool {
	first, last := &g.pieces[0], &g.pieces[len(g.pieces)-1]
	if !first.starts(text) {
		return false
	}
	text = text[len(first.text):]
	if len(g.pieces) == 1 {
		return len(text) == 0
	}
	for i := 1; i < len(g.pieces)-1; i++ {
		offset := g.pieces[i].find(text)
		if offset < 0 {
			return false
		}
		text = text[offset+len(g.pieces[i].text):]
	}
	return len(text) >= len(last.text) && last.starts(text[len(text)-len(last.text):])
}

// prefix returns the bytes with which every match starts, and whether they are the only match.
func (g *glob) prefix() (prefix []byte, whole bool) {
	first := g.pieces[0]
	for i, wildcard := range first.wildcards {
		if wildcard != nil {
			return first.text[:i], false
		}
	}
	return first.text, len(g.pieces) == 1
}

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
