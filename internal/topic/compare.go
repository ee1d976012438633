package topic

// Covers reports whether p matches every topic that q matches. It is never wrongly true.
// It is wrongly false for a few pairs that spell the same thing in different ways, such as #.* and *.#.
func (p Pattern) Covers(q Pattern) bool {
	return align(p.spelled(), q.spelled(), false, func(a, b string) bool { return a == b || a == OneWord && b != AnyWords })
}

// Overlaps reports whether some topic matches both patterns.
func (p Pattern) Overlaps(q Pattern) bool {
	return align(p.spelled(), q.spelled(), true, func(a, b string) bool { return a == b || a == OneWord || b == OneWord })
}

// align reports whether the words of two patterns can be paired off so that each pair fits. A # of p may take any run of q's words.
// If mutual is set, a # of q may do the same to p. The work is the product of the two lengths.
func align(p, q Pattern, mutual bool, fits func(a, b string) bool) bool {
	// row[j] says whether p[i:] aligns with q[j:], and below[j] says so of p[i+1:].
	row, below := make([]bool, len(q)+1), make([]bool, len(q)+1)
	for i := len(p); i >= 0; i-- {
		row, below = below, row
		for j := len(q); j >= 0; j-- {
			inP, inQ := i < len(p), j < len(q)
			switch {
			case inP && p[i] == AnyWords, mutual && inQ && q[j] == AnyWords:
				// Either the # ends here, or it takes the other's word.
				row[j] = inP && below[j] || inQ && row[j+1]
			case inP && inQ:
				row[j] = fits(p[i], q[j]) && below[j+1]
			default:
				row[j] = !inP && !inQ
			}
		}
	}
	return row[0]
}
