package filter

import "bytes"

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
