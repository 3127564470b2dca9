package cluster

import (
	"errors"
	"fmt"

	"github.com/apache/arrow-go/v18/arrow/flight/gen/flight"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/proto"
)

// bodyField is the number of data_body in FlightData.
const bodyField = 1000

// bodyCodec is protobuf for FlightData, without protobuf's copies of the body.
// Fields may come in any order, so it writes the body first: gRPC then sends
// the caller's own slice, and the reader moves it from gRPC's buffers straight
// into an allocation that is aligned for Arrow.
type bodyCodec struct{}

func (bodyCodec) Name() string { return "proto" }

func (bodyCodec) Marshal(v any) (mem.BufferSlice, error) {
	data, ok := v.(*flight.FlightData)
	if !ok {
		return nil, fmt.Errorf("cannot send a %T", v)
	}
	prefix := protowire.AppendVarint(protowire.AppendTag(nil, bodyField, protowire.BytesType), uint64(len(data.DataBody)))
	rest, err := proto.Marshal(&flight.FlightData{FlightDescriptor: data.FlightDescriptor, AppMetadata: data.AppMetadata})
	return mem.BufferSlice{mem.SliceBuffer(prefix), mem.SliceBuffer(data.DataBody), mem.SliceBuffer(rest)}, err
}

func (bodyCodec) Unmarshal(buffers mem.BufferSlice, v any) error {
	data, ok := v.(*flight.FlightData)
	if !ok {
		return fmt.Errorf("cannot receive a %T", v)
	}
	var start [16]byte
	prefix := start[:buffers.CopyTo(start[:])]
	field, kind, tagSize := protowire.ConsumeTag(prefix)
	if field != bodyField || kind != protowire.BytesType {
		return proto.Unmarshal(buffers.Materialize(), data)
	}
	size, lengthSize := protowire.ConsumeVarint(prefix[tagSize:])
	if lengthSize < 0 || size > uint64(buffers.Len()-tagSize-lengthSize) {
		return errors.New("the body is longer than its message")
	}
	r := buffers.Reader()
	defer r.Close()
	// The lengths are checked, so these reads cannot fall short.
	_, _ = r.Read(prefix[:tagSize+lengthSize])
	all := make([]byte, r.Remaining())
	_, _ = r.Read(all)
	data.DataBody = all[:size:size]
	return proto.UnmarshalOptions{Merge: true}.Unmarshal(all[size:], data)
}
