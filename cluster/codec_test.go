package cluster

import (
	"testing"

	"github.com/apache/arrow-go/v18/arrow/flight/gen/flight"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"
)

// FuzzCodec holds the codec to protobuf's own reading of any bytes.
func FuzzCodec(f *testing.F) {
	for _, data := range []*flight.FlightData{{}, {DataBody: []byte("body"), AppMetadata: []byte("failure")}} {
		ours, _ := bodyCodec{}.Marshal(data)
		theirs, _ := proto.Marshal(data)
		f.Add(ours.Materialize())
		f.Add(theirs)
	}
	f.Fuzz(func(t *testing.T, message []byte) {
		var got, want flight.FlightData
		half := len(message) / 2
		err := bodyCodec{}.Unmarshal(mem.BufferSlice{mem.SliceBuffer(message[:half]), mem.SliceBuffer(message[half:])}, &got)
		wantErr := proto.Unmarshal(message, &want)
		if (err == nil) != (wantErr == nil) || err == nil && !proto.Equal(&got, &want) {
			t.Errorf("got %v (%v), want %v (%v)", &got, err, &want, wantErr)
		}
	})
}
