// The benchmark's River. It prints JSON lines, with times from CLOCK_MONOTONIC.
//
//	river migrate|filler|producer|worker FLAGS
package main

import (
	"context"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"log"
	"log/slog"
	"os"
	"reflect"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/riverqueue/river/rivermigrate"
	"golang.org/x/sys/unix"
)

var (
	database     = flag.String("database", "", "the database's URL")
	variables    = flag.String("variables", "{}", "filler, producer: each job's arguments, as JSON")
	pauses       = flag.String("pauses-ms", "[]", "producer: the pause before each job, as a JSON array")
	jobs         = flag.Int("jobs", 0, "filler: the jobs to insert; worker: the handlers after which it reports")
	timed        = flag.Bool("timed", false, "worker: report when each handler started")
	hold         = flag.Bool("hold", false, "worker: no handler returns")
	maxWorkers   = flag.Int("max-workers", 100, "worker: MaxWorkers")
	poolSize     = flag.Int("pool-size", 0, "the pool's MaxConns (default: pgx's)")
	cooldown     = flag.Duration("fetch-cooldown", 0, "FetchCooldown (default: River's)")
	pollInterval = flag.Duration("fetch-poll-interval", 0, "FetchPollInterval (default: River's)")
)

// order has the twelve fields that every system gets.
type order struct {
	Order     int64   `json:"order"`
	Customer  string  `json:"customer"`
	Email     string  `json:"email"`
	Country   string  `json:"country"`
	Currency  string  `json:"currency"`
	Total     float64 `json:"total"`
	Items     int     `json:"items"`
	Express   bool    `json:"express"`
	Warehouse string  `json:"warehouse"`
	Created   int64   `json:"created"`
	Trace     string  `json:"trace"`
	Data      string  `json:"data"`
}

func (order) Kind() string { return "job-0" }

func (o order) filledFields() int {
	count := 0
	for _, field := range reflect.ValueOf(o).Fields() {
		if !field.IsZero() {
			count++
		}
	}
	return count
}

// nowNs reads the clock that all processes share. Go's own monotonic time starts with the process.
func nowNs() int64 {
	var now unix.Timespec
	if err := unix.ClockGettime(unix.CLOCK_MONOTONIC, &now); err != nil {
		log.Fatal(err)
	}
	return now.Nano()
}

func announce(event map[string]any) error { return json.NewEncoder(os.Stdout).Encode(event) }

// tally is the handler, which only counts.
type tally struct {
	river.WorkerDefaults[order]
	count, firstNs atomic.Int64
	mutex          sync.Mutex
	startsNs       []int64
}

func (t *tally) Work(_ context.Context, job *river.Job[order]) error {
	if *timed {
		startNs := nowNs()
		t.mutex.Lock()
		t.startsNs = append(t.startsNs, startNs)
		t.mutex.Unlock()
	}
	count := t.count.Add(1)
	if count == 1 {
		t.firstNs.Store(nowNs())
	}
	if count == int64(*jobs) {
		if err := announce(map[string]any{
			"event": "handled", "first_ns": t.firstNs.Load(), "starts_ns": t.startsNs, "fields": job.Args.filledFields(),
		}); err != nil {
			return err
		}
	}
	if *hold {
		select {}
	}
	return nil
}

func migrate(ctx context.Context, pool *pgxpool.Pool) error {
	migrator, err := rivermigrate.New(riverpgxv5.New(pool), nil)
	if err != nil {
		return err
	}
	if _, err := migrator.Migrate(ctx, rivermigrate.DirectionUp, nil); err != nil {
		return err
	}
	return announce(map[string]any{"event": "done"})
}

func fill(ctx context.Context, client *river.Client[pgx.Tx], args order) error {
	if _, err := client.InsertManyFast(ctx, slices.Repeat([]river.InsertManyParams{{Args: args}}, *jobs)); err != nil {
		return err
	}
	return announce(map[string]any{"event": "done"})
}

// produce inserts each job in a transaction of its own, and reports the time just before each COMMIT.
func produce(ctx context.Context, pool *pgxpool.Pool, client *river.Client[pgx.Tx], args order) error {
	var pausesMs []float64
	if err := json.Unmarshal([]byte(*pauses), &pausesMs); err != nil {
		return err
	}
	var commitsNs []int64
	for _, pauseMs := range pausesMs {
		time.Sleep(time.Duration(pauseMs * float64(time.Millisecond)))
		if err := pgx.BeginFunc(ctx, pool, func(tx pgx.Tx) error {
			_, err := client.InsertTx(ctx, tx, args, nil)
			commitsNs = append(commitsNs, nowNs())
			return err
		}); err != nil {
			return err
		}
	}
	return announce(map[string]any{"event": "done", "commits_ns": commitsNs})
}

func work(ctx context.Context, client *river.Client[pgx.Tx]) error {
	if err := client.Start(ctx); err != nil {
		return err
	}
	if err := announce(map[string]any{"event": "ready"}); err != nil {
		return err
	}
	<-client.Stopped()
	return errors.New("the client stopped")
}

func play(ctx context.Context, role string) error {
	var args order
	if err := json.Unmarshal([]byte(*variables), &args); err != nil {
		return err
	}
	config, err := pgxpool.ParseConfig(*database)
	if err != nil {
		return err
	}
	if *poolSize > 0 {
		config.MaxConns = int32(*poolSize)
	}
	pool, err := pgxpool.NewWithConfig(ctx, config)
	if err != nil {
		return err
	}
	workers := river.NewWorkers()
	river.AddWorker(workers, &tally{})
	client, err := river.NewClient(riverpgxv5.New(pool), &river.Config{
		FetchCooldown:     *cooldown,
		FetchPollInterval: *pollInterval,
		Logger:            slog.New(slog.NewTextHandler(os.Stderr, &slog.HandlerOptions{Level: slog.LevelWarn})),
		Queues:            map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: *maxWorkers}},
		Workers:           workers,
	})
	if err != nil {
		return err
	}
	switch role {
	case "migrate":
		return migrate(ctx, pool)
	case "filler":
		return fill(ctx, client, args)
	case "producer":
		return produce(ctx, pool, client, args)
	case "worker":
		return work(ctx, client)
	}
	return fmt.Errorf("there is no role %q", role)
}

func main() {
	if len(os.Args) < 2 {
		log.Fatal("usage: river migrate|filler|producer|worker FLAGS")
	}
	if err := flag.CommandLine.Parse(os.Args[2:]); err != nil {
		log.Fatal(err)
	}
	if err := play(context.Background(), os.Args[1]); err != nil {
		log.Fatal(err)
	}
}
