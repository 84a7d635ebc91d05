package kube

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"

	"google.golang.org/protobuf/encoding/protowire"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

const (
	protobufMagic = "k8s\x00"
	// The fields of the envelope, runtime.Unknown, and of every list inside one.
	envelopeBody, listMetadata, listItem = 2, 1, 2
)

// decodeList passes on a list's items as they arrive. client-go would first hold the page whole,
// twice, and whoever may write annotations decides how large that is.
func decodeList[T Object](body io.Reader, newItem func() T, add func(T)) (meta metav1.ListMeta, err error) {
	r := bufio.NewReader(body)
	// A server answers in JSON for a kind that has no protobuf form.
	if start, _ := r.Peek(len(protobufMagic)); string(start) == protobufMagic {
		_, _ = r.Discard(len(protobufMagic))
		err = decodeProtobufList(r, &meta, newItem, add)
	} else {
		err = decodeJSONList(json.NewDecoder(r), &meta, newItem, add)
	}
	if err == nil && meta.ResourceVersion == "" {
		err = errors.New("the API server's reply is not a list")
	}
	return meta, err
}

func decodeProtobufList[T Object](r *bufio.Reader, meta *metav1.ListMeta, newItem func() T, add func(T)) error {
	var buffer bytes.Buffer
	return eachField(r, func(number protowire.Number, list io.Reader) error {
		if number != envelopeBody {
			return nil
		}
		return eachField(bufio.NewReader(list), func(number protowire.Number, value io.Reader) error {
			buffer.Reset()
			if _, err := buffer.ReadFrom(value); err != nil {
				return err
			}
			switch number {
			case listMetadata:
				return meta.Unmarshal(buffer.Bytes())
			case listItem:
				object := newItem()
				message, ok := any(object).(interface{ Unmarshal([]byte) error })
				if !ok {
					return fmt.Errorf("a %T cannot be read from protobuf", object)
				}
				if err := message.Unmarshal(buffer.Bytes()); err != nil {
					return err
				}
				add(object)
			}
			return nil
		})
	})
}

// eachField reads a message whose fields all have a length.
func eachField(r *bufio.Reader, read func(protowire.Number, io.Reader) error) error {
	for {
		tag, err := binary.ReadUvarint(r)
		if errors.Is(err, io.EOF) {
			return nil
		}
		if err != nil {
			return err
		}
		number, kind := protowire.DecodeTag(tag)
		size, err := binary.ReadUvarint(r)
		if err != nil || kind != protowire.BytesType {
			return errors.Join(fmt.Errorf("field %d of a list has no length", number), err)
		}
		value := &fieldReader{io.LimitedReader{R: r, N: int64(size)}}
		if err := read(number, value); err != nil {
			return err
		}
		if _, err := io.Copy(io.Discard, value); err != nil {
			return err
		}
	}
}

// fieldReader fails if its field is cut short, so that part of a list never passes for all of it.
type fieldReader struct{ limited io.LimitedReader }

func (f *fieldReader) Read(p []byte) (int, error) {
	n, err := f.limited.Read(p)
	if errors.Is(err, io.EOF) && f.limited.N != 0 {
		err = io.ErrUnexpectedEOF
	}
	return n, err
}

func decodeJSONList[T Object](d *json.Decoder, meta *metav1.ListMeta, newItem func() T, add func(T)) error {
	return eachMember(d, func() error {
		key, err := d.Token()
		switch {
		case err != nil:
			return err
		case key == "metadata":
			return d.Decode(meta)
		case key != "items":
			return d.Decode(new(json.RawMessage))
		}
		return eachMember(d, func() error {
			object := newItem()
			if err := d.Decode(object); err != nil {
				return err
			}
			add(object)
			return nil
		})
	})
}

// eachMember reads a JSON object, array or null.
func eachMember(d *json.Decoder, read func() error) error {
	if open, err := d.Token(); err != nil || open == nil {
		return err
	}
	for d.More() {
		if err := read(); err != nil {
			return err
		}
	}
	_, err := d.Token()
	return err
}
