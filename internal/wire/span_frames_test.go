package wire

import (
	"errors"
	"testing"
)

func TestAFilteredSpanKeepsTheDateOfEachMessageThatItCarries(t *testing.T) {
	all := Ranges{{10, 16}}
	whole := Span{Covers: all[0], Carried: all, Parcel: testParcel(all), Times: []StoredAt{{11, 5}, {13, 9}, {14, 7}, {16, 8}}}
	for subset := range 1 << 6 {
		sent := whole
		sent.Carried = nil
		for offset := range all.Offsets {
			if subset>>(offset-10)&1 == 1 {
				sent.Carried = sent.Carried.Add(offset)
			}
		}
		got, err := decoded(encoded(&sent))
		if err != nil {
			t.Fatalf("%v: %v", sent.Carried, err)
		}
		for offset := range sent.Carried.Offsets {
			if date := got.(*Span).DateOf(offset); date != whole.DateOf(offset) {
				t.Errorf("among %v, %d has the date %d", sent.Carried, offset, date)
			}
		}
	}
}

func TestFramesOfReadersThatContradictThemselvesAreRefused(t *testing.T) {
	one := Ranges{{10, 11}}
	span := func(covers Range, times []StoredAt, target Ranges) *Span {
		return &Span{Covers: covers, Carried: one, Parcel: testParcel(one), Times: times, Targets: []SpanTarget{{1, target}}}
	}
	for name, f := range map[string]Frame{
		"a new reader without a question":  &Follow{Added: []NewReader{{}}},
		"a renewal without a question":     &Follow{States: []ReaderState{{Renew: true}}},
		"a refusal without a reason":       &Notice{Events: []ReaderEvent{{Kind: ReaderRefused}}},
		"a floor above the head":           &Notice{Floor: 1},
		"an empty pull":                    &Pull{},
		"a span that covers nothing":       &Span{},
		"a message beyond what is covered": span(Range{5, 10}, []StoredAt{{11, 0}}, one),
		"a message without a date":         span(Range{5, 11}, []StoredAt{{10, 0}}, one),
		"a target that is not carried":     span(Range{5, 11}, []StoredAt{{11, 0}}, Ranges{{9, 11}}),
	} {
		if _, err := decoded(encoded(f)); !errors.Is(err, ErrMalformed) {
			t.Errorf("%s gives %v", name, err)
		}
	}
}
