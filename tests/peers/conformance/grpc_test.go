package conformance

import (
	"fmt"
	"slices"

	"github.com/summerwind/h2spec/spec"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"
)

// overGRPC restates the cases that need an open stream or a response with a body. h2spec sends plain GETs and POSTs,
// which a gRPC server ends at once with headers alone, so its own versions of these would never reach their rules.
var overGRPC = map[string]func(client) error{
	"generic/2/2": func(c client) error {
		c.setWindow(0)
		c.call(1)
		c.WriteWindowUpdate(1, 1)
		return c.expectData(1)
	},
	"generic/2/3": func(c client) error {
		c.setWindow(0)
		c.call(1)
		c.WritePriority(1, http2.PriorityParam{Weight: 255})
		c.WriteWindowUpdate(1, 1)
		return c.expectData(1)
	},
	"http2/5.1/8": func(c client) error {
		c.open(1)
		c.WriteRSTStream(1, http2.ErrCodeCancel)
		c.WriteData(1, true, emptyMessage)
		return spec.VerifyStreamError(c.Conn, http2.ErrCodeStreamClosed)
	},
	"http2/5.1/9": func(c client) error {
		c.open(1)
		c.WriteRSTStream(1, http2.ErrCodeCancel)
		c.open(1)
		return spec.VerifyStreamError(c.Conn, http2.ErrCodeStreamClosed)
	},
	"http2/5.1.2/1": func(c client) error {
		for stream := range c.Settings[http2.SettingMaxConcurrentStreams] + 1 {
			c.open(2*stream + 1)
		}
		return spec.VerifyStreamError(c.Conn, http2.ErrCodeProtocol, http2.ErrCodeRefusedStream)
	},
	"http2/6.5.3/1": func(c client) error {
		c.setWindow(100, 1)
		c.call(1)
		return c.expectData(1)
	},
	"http2/6.9.1/1": func(c client) error {
		c.setWindow(1)
		c.call(1)
		return c.expectData(1)
	},
	"http2/6.9.1/3": func(c client) error {
		c.open(1)
		c.WriteWindowUpdate(1, 1<<31-1)
		c.WriteWindowUpdate(1, 1<<31-1)
		return spec.VerifyStreamError(c.Conn, http2.ErrCodeFlowControl)
	},
	"http2/6.9.2/1": func(c client) error {
		c.setWindow(0)
		c.call(1)
		c.setWindow(1)
		return c.expectData(1)
	},
	"http2/6.9.2/2": func(c client) error {
		c.setWindow(3)
		c.call(1)
		if err := c.expectData(3); err != nil {
			return err
		}
		c.setWindow(2)
		c.WriteWindowUpdate(1, 2)
		return c.expectData(1)
	},
	"http2/8.1/1": func(c client) error {
		c.open(1)
		c.WriteData(1, false, emptyMessage)
		c.headers(1, false, spec.HeaderField("x-test", "ok"))
		return c.expectProtocolError()
	},
	"http2/8.1.2.1/3": func(c client) error {
		c.open(1)
		c.WriteData(1, false, emptyMessage)
		c.headers(1, true, spec.HeaderField(":method", "POST"))
		return c.expectProtocolError()
	},
	"http2/8.1.2.6/1": func(c client) error {
		c.open(1, spec.HeaderField("content-length", "1"))
		c.WriteData(1, true, emptyMessage)
		return c.expectProtocolError()
	},
	"http2/8.1.2.6/2": func(c client) error {
		c.open(1, spec.HeaderField("content-length", "4"))
		c.WriteData(1, false, emptyMessage[:3])
		c.WriteData(1, true, emptyMessage[3:])
		return c.expectProtocolError()
	},
}

var emptyMessage = make([]byte, 5)

// client is a connection after its handshake. A failed write needs no handling, as the read that follows fails too.
type client struct {
	*spec.Conn
}

func (c client) setWindow(sizes ...uint32) {
	var settings []http2.Setting
	for _, size := range sizes {
		settings = append(settings, http2.Setting{ID: http2.SettingInitialWindowSize, Val: size})
	}
	c.WriteSettings(settings...)
}

func (c client) call(stream uint32) {
	c.open(stream)
	c.WriteData(stream, true, emptyMessage)
}

// open begins a Check and leaves its request unfinished.
func (c client) open(stream uint32, extra ...hpack.HeaderField) {
	c.headers(stream, false, slices.Concat([]hpack.HeaderField{
		spec.HeaderField(":method", "POST"),
		spec.HeaderField(":scheme", "http"),
		spec.HeaderField(":authority", "localhost"),
		spec.HeaderField(":path", "/grpc.health.v1.Health/Check"),
		spec.HeaderField("content-type", "application/grpc"),
		spec.HeaderField("te", "trailers"),
	}, extra)...)
}

func (c client) headers(stream uint32, endStream bool, fields ...hpack.HeaderField) {
	c.WriteHeaders(http2.HeadersFrameParam{StreamID: stream, EndStream: endStream, EndHeaders: true, BlockFragment: c.EncodeHeaders(fields)})
}

func (c client) expectData(length uint32) error {
	event, _ := c.WaitEventByType(spec.EventDataFrame)
	if data, ok := event.(spec.DataFrameEvent); !ok || data.Length != length {
		return fmt.Errorf("want %d bytes of DATA, got %v", length, event)
	}
	return nil
}

func (c client) expectProtocolError() error {
	return spec.VerifyStreamError(c.Conn, http2.ErrCodeProtocol)
}
