package wire

import (
	"fmt"
	"testing"

	"github.com/ramify-mq/ramify/internal/model"
)

func BenchmarkBatch(b *testing.B) {
	const count = 256
	for _, size := range []int{128, 1024} {
		m, all := Message{Topic: []byte("orders.eu.created"), Body: make([]byte, size)}, Ranges{{End: count}}
		var batch []byte
		run := func(name string, work func() error) {
			b.Run(fmt.Sprintf("%s/bytes=%d", name, size), func(b *testing.B) {
				b.ReportAllocs()
				for b.Loop() {
					if err := work(); err != nil {
						b.Fatal(err)
					}
				}
				b.ReportMetric(float64(b.Elapsed())/float64(b.N*count), "ns/message")
			})
		}
		encode := func() error {
			batch = batch[:0]
			for range count {
				batch = m.Append(batch)
			}
			return nil
		}
		_ = encode()
		run("encode", encode)
		run("check", func() error {
			_, err := CheckBatch(&model.Domain{MaxMessageSize: size}, batch, count)
			return err
		})
		run("decode", func() error {
			parcel, err := NewParcel(all, batch)
			var decoded Message
			for _, encoded := range parcel.Messages(all) {
				if _, ok := decoded.Decode(encoded); !ok {
					return ErrMalformed
				}
			}
			return err
		})
	}
}
