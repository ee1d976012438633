package transport

import (
	"fmt"
	"testing"
)

func BenchmarkThroughput(b *testing.B) {
	for _, kind := range kinds {
		for _, size := range []int{128, 256 << 10} {
			b.Run(fmt.Sprintf("%s/%d", kind, size), func(b *testing.B) {
				client, server := pair(b, kind)
				p, unread := make([]byte, size), int64(b.N)*int64(size)
				received := receive(server, func(_ Lane, p []byte) error {
					unread -= int64(len(p))
					if unread == 0 {
						return errEnough
					}
					return nil
				})
				b.SetBytes(int64(size))
				b.ReportAllocs()
				b.ResetTimer()
				for range b.N {
					if err := client.Write(Data, p); err != nil {
						b.Fatal(err)
					}
				}
				_ = await(b, received)
			})
		}
	}
}
