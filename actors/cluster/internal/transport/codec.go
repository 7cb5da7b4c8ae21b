package transport

import "google.golang.org/grpc/mem"

// A batchCodec has gRPC carry a batch's bytes as they are. Its messages are of type *[]byte.
type batchCodec struct{}

func (batchCodec) Name() string { return "curtain" }

// Marshal copies the batch, since gRPC writes it only after SendMsg has returned.
func (batchCodec) Marshal(batch any) (mem.BufferSlice, error) {
	return mem.BufferSlice{mem.Copy(*batch.(*[]byte), mem.DefaultBufferPool())}, nil
}

func (batchCodec) Unmarshal(data mem.BufferSlice, batch any) error {
	*batch.(*[]byte) = data.Materialize()
	return nil
}
