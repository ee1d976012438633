package storage

import (
	"fmt"
	"reflect"
	"testing"
)

func TestCatalogLayoutIsStable(t *testing.T) {
	const text = "ramify data format 1\nfile node\nlog p0-0\nremoved p1-2\n"
	recorded := fmt.Appendf([]byte(text), "crc32c %08x\n", checksum([]byte(text)))
	want := catalog{{fileItem, "node"}: true, {logItem, "p0-0"}: true, {removedItem, "p1-2"}: true}
	if got, format, err := decodeCatalog(formatName, recorded); err != nil || format != 1 || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %v, %v", got, err)
	}
}

func TestALineThatWouldBeLostAtTheNextWriteIsRefused(t *testing.T) {
	if _, _, err := decodeCatalog(formatName, sealCatalog(FormatVersion, "index p0-0\n")); !isCorrupt(err) {
		t.Fatalf("got %v", err)
	}
}
