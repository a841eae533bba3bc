// Squares numbers through the C API, with a goroutine for each job. SIGTERM lets the running jobs finish.
package main

// #cgo pkg-config: jobstream
// #include <jobstream.h>
// #include <poll.h>
// #include <stdlib.h>
import "C"

import (
	"errors"
	"log"
	"math"
	"os"
	"os/signal"
	"sync"
	"syscall"
	"unsafe"

	"github.com/vmihailenco/msgpack/v5"
)

func square(variables []byte) ([]byte, error) {
	var input struct {
		N *int64 `msgpack:"n"`
	}
	if err := msgpack.Unmarshal(variables, &input); err != nil {
		return nil, err
	}
	if input.N == nil || *input.N < math.MinInt32 || *input.N > math.MaxInt32 {
		return nil, errors.New("n must be a 32-bit integer")
	}
	return msgpack.Marshal(map[string]int64{"square": *input.N * *input.N})
}

func main() {
	endpoint := "127.0.0.1:5570"
	if len(os.Args) > 1 {
		endpoint = os.Args[1]
	}
	var gateway *C.jobstream_gateway
	check(C.jobstream_gateway_new(nil, &gateway))
	worker := C.jobstream_worker{struct_size: C.sizeof_jobstream_worker, id: toC("squarer"), job_type: toC("square")}
	check(C.jobstream_gateway_add_worker(gateway, &worker))
	check(C.jobstream_gateway_add_sidecar(gateway, toC(endpoint)))

	stop := make(chan os.Signal, 1)
	signal.Notify(stop, syscall.SIGTERM, os.Interrupt)
	go func() {
		<-stop
		check(C.jobstream_gateway_close(gateway, 30_000))
	}()

	serve(gateway)
	C.jobstream_gateway_free(gateway)
}

// serve returns once the gateway has closed and no handler uses it any more.
func serve(gateway *C.jobstream_gateway) {
	var running sync.WaitGroup
	var events [64]C.jobstream_gateway_event
	for {
		C.poll(&C.struct_pollfd{fd: C.jobstream_gateway_fd(gateway), events: C.POLLIN}, 1, -1)
		var count C.size_t
		check(C.jobstream_gateway_poll(gateway, &events[0], C.sizeof_jobstream_gateway_event, C.size_t(len(events)), &count))
		for _, event := range events[:count] {
			switch {
			case event.kind == C.JOBSTREAM_JOB:
				running.Add(1)
				// The variables are copied here, since they last only until the next poll.
				go func(job C.uint64_t, variables []byte) {
					defer running.Done()
					run(gateway, job, variables)
				}(event.job, toGo(event.variables))
			case event.kind == C.JOBSTREAM_ENDED && event.code.size > 0:
				log.Fatal("the gateway has given up")
			case event.kind == C.JOBSTREAM_ENDED:
				running.Wait()
				return
			case event.message.size > 0:
				log.Print(string(toGo(event.message)))
			}
		}
	}
}

func run(gateway *C.jobstream_gateway, job C.uint64_t, variables []byte) {
	report := C.jobstream_report{struct_size: C.sizeof_jobstream_report, job: job}
	if result, err := square(variables); err == nil {
		report.variables = toC(string(result))
	} else {
		report.action, report.error = C.JOBSTREAM_FAIL, toC(err.Error())
	}
	check(C.jobstream_gateway_report(gateway, &report, 1))
	C.free(unsafe.Pointer(report.variables.data))
	C.free(unsafe.Pointer(report.error.data))
}

// toC copies, because cgo lets no struct carry a pointer into Go's memory.
func toC(text string) C.jobstream_bytes {
	return C.jobstream_bytes{data: C.CString(text), size: C.size_t(len(text))}
}

func toGo(bytes C.jobstream_bytes) []byte {
	return C.GoBytes(unsafe.Pointer(bytes.data), C.int(bytes.size))
}

func check(err *C.jobstream_error) {
	if err != nil {
		log.Fatal(C.GoString(err.message))
	}
}
