package load

import "testing"

func TestBodiesCarryTheTextInTurn(t *testing.T) {
	for size, want := range map[int][]string{3: {"ab\n", "c\na", "b\nc"}, 7: {"ab\nc\nab", "\nc\nab\nc"}} {
		bodies := newBodyMaker(MinSize+size, []byte("ab\nc\n"))
		for seq, text := range want {
			body := bodies.next(uint64(seq), false, 0)
			if got, _, _ := readBody(body); got != uint64(seq) || string(body[MinSize:]) != text {
				t.Errorf("body %d has the number %d, and %q in place of %q", seq, got, body[MinSize:], text)
			}
		}
	}
}
