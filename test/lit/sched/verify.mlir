// RUN: zerocc-opt %s --split-input-file --sched-verify --verify-diagnostics

!m = memref<8x8xf32>

func.func @sound() {
  %x = sched.alloc other at 0 : !m
  %y = sched.alloc other at 256 : !m
  sched.clear %x : !m
  %ready = sched.record
  sched.wait %ready {sched.stream = #sched.stream<collectives>}
  sched.collective all_reduce %x to %y {group_size = 2, sched.stream = #sched.stream<collectives>} : !m to !m
  %done = sched.record {sched.stream = #sched.stream<collectives>}
  sched.wait %done
  sched.copy %y, %x : !m, !m
  return
}

// -----

!m = memref<8x8xf32>

func.func @collective_starts_before_its_source_is_written() {
  %x = sched.alloc other at 0 : !m
  %y = sched.alloc other at 256 : !m
  // expected-note @below {{the other is this sched.clear}}
  sched.clear %x : !m
  // expected-error @below {{'sched.collective' op races with a write}}
  sched.collective all_reduce %x to %y {group_size = 2, sched.stream = #sched.stream<collectives>} : !m to !m
  %done = sched.record {sched.stream = #sched.stream<collectives>}
  sched.wait %done
  return
}

// -----

!m = memref<8x8xf32>

func.func @result_is_read_before_the_wait() {
  %x = sched.alloc other at 0 : !m
  %y = sched.alloc other at 256 : !m
  %z = sched.alloc other at 512 : !m
  sched.clear %x : !m
  %ready = sched.record
  sched.wait %ready {sched.stream = #sched.stream<collectives>}
  // expected-note @below {{the other is this sched.collective}}
  sched.collective all_reduce %x to %y {group_size = 2, sched.stream = #sched.stream<collectives>} : !m to !m
  // expected-error @below {{'sched.copy' op races with a write}}
  sched.copy %y, %z : !m, !m
  %done = sched.record {sched.stream = #sched.stream<collectives>}
  sched.wait %done
  return
}

// -----

!m = memref<8x8xf32>

func.func @source_is_overwritten_in_flight() {
  %x = sched.alloc other at 0 : !m
  %y = sched.alloc other at 256 : !m
  sched.clear %x : !m
  %ready = sched.record
  sched.wait %ready {sched.stream = #sched.stream<collectives>}
  // expected-note @below {{the other is this sched.collective}}
  sched.collective all_reduce %x to %y {group_size = 2, sched.stream = #sched.stream<collectives>} : !m to !m
  // expected-error @below {{'sched.clear' op races with a read}}
  sched.clear %x : !m
  %done = sched.record {sched.stream = #sched.stream<collectives>}
  sched.wait %done
  return
}

// -----

!m = memref<8x8xf32>

func.func @memory_is_reused_in_flight() {
  %x = sched.alloc other at 0 : !m
  %y = sched.alloc other at 256 : !m
  %z = sched.alloc other at 256 : !m
  sched.clear %x : !m
  %ready = sched.record
  sched.wait %ready {sched.stream = #sched.stream<collectives>}
  // expected-note @below {{the other is this sched.collective}}
  sched.collective all_reduce %x to %y {group_size = 2, sched.stream = #sched.stream<collectives>} : !m to !m
  // expected-error @below {{'sched.clear' op races with a write}}
  sched.clear %z : !m
  %done = sched.record {sched.stream = #sched.stream<collectives>}
  sched.wait %done
  return
}

// -----

!m = memref<8x8xf32>

func.func @padding_is_not_written() {
  %x = sched.alloc other at 0 : !m
  %y = sched.alloc other at 256 : !m
  %gradient = sched.view %x[0] : !m to memref<60xf32>
  sched.clear %gradient : memref<60xf32>
  %ready = sched.record
  sched.wait %ready {sched.stream = #sched.stream<collectives>}
  // expected-error @below {{'sched.collective' op reads bytes that nothing has written}}
  sched.collective all_reduce %x to %y {group_size = 2, sched.stream = #sched.stream<collectives>} : !m to !m
  %done = sched.record {sched.stream = #sched.stream<collectives>}
  sched.wait %done
  return
}

// -----

!m = memref<8x8xf32>

func.func @live_buffers_overlap() {
  %x = sched.alloc other at 0 : !m
  %y = sched.alloc other at 256 : !m
  // expected-note @below {{the other is this sched.alloc}}
  %z = sched.alloc other at 0 : !m
  sched.clear %x : !m
  sched.clear %z : !m
  // expected-error @below {{'sched.copy' op uses bytes that hold another buffer}}
  sched.copy %x, %y : !m, !m
  return
}

// -----

!m = memref<8x8xf32>

func.func @result_overlaps_its_operand() {
  // expected-note @below {{the other is this sched.alloc}}
  %x = sched.alloc other at 0 : !m
  %y = sched.alloc other at 0 : !m
  sched.clear %x : !m
  // expected-error @below {{'sched.call' op uses bytes that hold another buffer}}
  sched.call "matmul" (lhs = %x, rhs = %x) to (result = %y) : !m, !m, !m
  return
}

// -----

!m = memref<8x8xf32>

func.func @overlap_shows_on_the_second_trip() {
  %x = sched.alloc other at 0 : !m
  %y = sched.alloc other at 256 : !m
  sched.clear %x : !m
  sched.loop 2 {
    // expected-note @below {{the other is this sched.alloc}}
    %z = sched.alloc other at 0 : !m
    // expected-error @below {{'sched.copy' op uses bytes that hold another buffer}}
    sched.copy %x, %y : !m, !m
    sched.clear %z : !m
  }
  return
}

// -----

!m = memref<8x8xf32>

// expected-note @below {{the other is this sched.global}}
sched.global @g masters at 0 : !m
func.func @temporary_overlaps_a_global() {
  %x = sched.alloc other at 0 : !m
  // expected-error @below {{'sched.clear' op uses bytes that hold another buffer}}
  sched.clear %x : !m
  return
}

// -----

!m = memref<8x8xf32>

// expected-note @below {{the other is this sched.global}}
sched.global @g masters at 0 : !m
// expected-error @below {{'sched.global' op overlaps another global}}
sched.global @h moments at 0 : !m
func.func @step() {
  return
}

// -----

!m = memref<8x8xf32>

// expected-error @below {{'sched.global' op is derived, but @init does not write all of it}}
sched.global @g weights at 0 {derived} : !m
func.func @init() {
  %g = sched.get @g : !m
  %half = sched.view %g[0] : !m to memref<32xf32>
  sched.clear %half : memref<32xf32>
  return
}

// -----

!m = memref<8x8xf32>

// expected-error @below {{a section ends while the stream 'collectives' is busy}}
func.func @step_ends_in_flight() {
  %x = sched.alloc other at 0 : !m
  %y = sched.alloc other at 256 : !m
  sched.clear %x : !m
  %ready = sched.record
  sched.wait %ready {sched.stream = #sched.stream<collectives>}
  sched.collective all_reduce %x to %y {group_size = 2, sched.stream = #sched.stream<collectives>} : !m to !m
  return
}

// -----

!m = memref<8x8xf32>

func.func @loop_starts_in_flight() {
  %x = sched.alloc other at 0 : !m
  %y = sched.alloc other at 256 : !m
  sched.clear %x : !m
  %ready = sched.record
  sched.wait %ready {sched.stream = #sched.stream<collectives>}
  sched.collective all_reduce %x to %y {group_size = 2, sched.stream = #sched.stream<collectives>} : !m to !m
  // expected-error @below {{a section ends while the stream 'collectives' is busy}}
  sched.loop 2 {
    %done = sched.record {sched.stream = #sched.stream<collectives>}
    sched.wait %done
  }
  return
}

// -----

!m = memref<8x8xf32>

func.func @predicated_collective() {
  %x = sched.alloc other at 0 : !m
  %y = sched.alloc other at 256 : !m
  // expected-error @below {{'sched.collective' op must run on every rank and on the stream 'collectives', or the ranks could deadlock}}
  sched.collective all_reduce %x to %y {group_size = 2, sched.rank = 0, sched.stream = #sched.stream<collectives>} : !m to !m
  return
}

// -----

!m = memref<8x8xf32>

func.func @collective_on_the_compute_stream() {
  %x = sched.alloc other at 0 : !m
  %y = sched.alloc other at 256 : !m
  // expected-error @below {{'sched.collective' op must run on every rank and on the stream 'collectives', or the ranks could deadlock}}
  sched.collective all_reduce %x to %y {group_size = 2} : !m to !m
  return
}

// -----

!m = memref<8x8xf32>

func.func @await_without_an_event() {
  %x = sched.alloc other at 0 : !m
  // expected-error @below {{'sched.await' op must become a wait for an event}}
  sched.await %x : !m
  return
}

// -----

!m = memref<8x8xf32>

func.func @unplaced() {
  // expected-error @below {{'sched.alloc' op needs an aligned offset in the arena}}
  %x = sched.alloc other : !m
  return
}

// -----

!m = memref<8x8xf32>

func.func @unaligned() {
  // expected-error @below {{'sched.alloc' op needs an aligned offset in the arena}}
  %x = sched.alloc other at 16 : !m
  return
}
