// RUN: zerocc-opt %s --split-input-file --verify-diagnostics

// graph.dropout C1
func.func @rows_do_not_divide(%x: tensor<4x8xf32>, %y: tensor<3x2xi32>) {
  // expected-error @below {{'graph.dropout' op needs keys of rows x 2, where rows divides the leading axis}}
  %0 = graph.dropout %x, %y {rate = 0.1 : f32}
      : (tensor<4x8xf32>, tensor<3x2xi32>) -> tensor<4x8xf32>
  return
}

// -----

// graph.dropout C2
func.func @drops_everything(%x: tensor<4x8xf32>, %y: tensor<4x2xi32>) {
  // expected-error @below {{'graph.dropout' op needs a dropout rate in [0, 1)}}
  %0 = graph.dropout %x, %y {rate = 1.0 : f32}
      : (tensor<4x8xf32>, tensor<4x2xi32>) -> tensor<4x8xf32>
  return
}

// -----

// graph.noise C1
func.func @noisy_rows_do_not_divide(%x: tensor<4x8xf32>, %y: tensor<3x2xi32>) {
  // expected-error @below {{'graph.noise' op needs keys of rows x 2, where rows divides the leading axis}}
  %0 = graph.noise %x, %x, %y
      : (tensor<4x8xf32>, tensor<4x8xf32>, tensor<3x2xi32>) -> tensor<4x8xf32>
  return
}

// -----

// graph.attention C1
func.func @other_head_size(%q: tensor<2x8x4x16xf32>, %k: tensor<2x8x2x8xf32>) {
  // expected-error @below {{'graph.attention' op needs rows x length x heads x size, with equal rows and sizes}}
  %0:2 = graph.attention %q, %k, %k {scale = 1.0 : f32}
      : (tensor<2x8x4x16xf32>, tensor<2x8x2x8xf32>, tensor<2x8x2x8xf32>) -> (tensor<2x8x4x16xf32>,
      tensor<2x4x8xf32>)
  return
}

// -----

// graph.attention C2
func.func @uneven_groups(%q: tensor<2x8x4x16xf32>, %k: tensor<2x8x3x16xf32>) {
  // expected-error @below {{'graph.attention' op needs a number of key heads that divides the query's}}
  %0:2 = graph.attention %q, %k, %k {scale = 1.0 : f32}
      : (tensor<2x8x4x16xf32>, tensor<2x8x3x16xf32>, tensor<2x8x3x16xf32>)
      -> (tensor<2x8x4x16xf32>, tensor<2x4x8xf32>)
  return
}

// -----

// graph.attention C3
func.func @statistics_by_length(%q: tensor<2x8x4x16xf32>, %k: tensor<2x8x2x16xf32>) {
  // expected-error @below {{'graph.attention' op needs a log_sum_exp of rows x heads x length}}
  %0:2 = graph.attention %q, %k, %k {scale = 1.0 : f32}
      : (tensor<2x8x4x16xf32>, tensor<2x8x2x16xf32>, tensor<2x8x2x16xf32>)
      -> (tensor<2x8x4x16xf32>, tensor<2x8x4xf32>)
  return
}

// -----

// graph.attention C4
func.func @short_segments(%q: tensor<2x8x4x16xf32>, %k: tensor<2x8x2x16xf32>,
    %segments: tensor<2x4xi32>) {
  // expected-error @below {{'graph.attention' op needs segments of rows x length, for queries and keys alike}}
  %0:2 = graph.attention %q, %k, %k segments %segments {scale = 1.0 : f32}
      : (tensor<2x8x4x16xf32>, tensor<2x8x2x16xf32>, tensor<2x8x2x16xf32>, tensor<2x4xi32>)
      -> (tensor<2x8x4x16xf32>, tensor<2x4x8xf32>)
  return
}

// -----

// graph.attention C4
func.func @segments_with_fewer_keys(%q: tensor<2x8x4x16xf32>, %k: tensor<2x4x2x16xf32>,
    %segments: tensor<2x8xi32>) {
  // expected-error @below {{'graph.attention' op needs segments of rows x length, for queries and keys alike}}
  %0:2 = graph.attention %q, %k, %k segments %segments {scale = 1.0 : f32}
      : (tensor<2x8x4x16xf32>, tensor<2x4x2x16xf32>, tensor<2x4x2x16xf32>, tensor<2x8xi32>)
      -> (tensor<2x8x4x16xf32>, tensor<2x4x8xf32>)
  return
}

// -----

// graph.attention C5
func.func @dropout_without_keys(%q: tensor<2x8x4x16xf32>, %k: tensor<2x8x2x16xf32>) {
  // expected-error @below {{'graph.attention' op needs keys of rows x 2 for dropout}}
  %0:2 = graph.attention %q, %k, %k {scale = 1.0 : f32, dropout = 0.1 : f32}
      : (tensor<2x8x4x16xf32>, tensor<2x8x2x16xf32>, tensor<2x8x2x16xf32>)
      -> (tensor<2x8x4x16xf32>, tensor<2x4x8xf32>)
  return
}

// -----

// graph.attention C5
func.func @negative_dropout(%q: tensor<2x8x4x16xf32>, %k: tensor<2x8x2x16xf32>,
    %keys: tensor<2x2xi32>) {
  // expected-error @below {{'graph.attention' op needs a dropout rate in [0, 1)}}
  %0:2 = graph.attention %q, %k, %k keys %keys {scale = 1.0 : f32, dropout = -0.1 : f32}
      : (tensor<2x8x4x16xf32>, tensor<2x8x2x16xf32>, tensor<2x8x2x16xf32>, tensor<2x2xi32>)
      -> (tensor<2x8x4x16xf32>, tensor<2x4x8xf32>)
  return
}

// -----

// graph.attention C6
func.func @negative_window(%q: tensor<2x8x4x16xf32>, %k: tensor<2x8x2x16xf32>) {
  // expected-error @below {{'graph.attention' op needs a window that is positive, or 0 for none}}
  %0:2 = graph.attention %q, %k, %k {scale = 1.0 : f32, window = -1}
      : (tensor<2x8x4x16xf32>, tensor<2x8x2x16xf32>, tensor<2x8x2x16xf32>)
      -> (tensor<2x8x4x16xf32>, tensor<2x4x8xf32>)
  return
}

// -----

// graph.attention_grad C3
func.func @shares_the_constraints(%x: tensor<1x2x1x8xf32>, %l: tensor<1x2x1xf32>) {
  // expected-error @below {{'graph.attention_grad' op needs a log_sum_exp of rows x heads x length}}
  %0:3 = graph.attention_grad %x, %x, %x, %x, %l, %x {scale = 1.0 : f32}
      : (tensor<1x2x1x8xf32>, tensor<1x2x1x8xf32>, tensor<1x2x1x8xf32>, tensor<1x2x1x8xf32>,
      tensor<1x2x1xf32>, tensor<1x2x1x8xf32>) -> (tensor<1x2x1x8xf32>, tensor<1x2x1x8xf32>,
      tensor<1x2x1x8xf32>)
  return
}

// -----

// graph.cross_entropy C1
func.func @too_few_targets(%x: tensor<4x8xf32>, %t: tensor<3xi32>) {
  // expected-error @below {{'graph.cross_entropy' op needs a matrix with a row for each target}}
  %0:2 = graph.cross_entropy %x, %t : tensor<4x8xf32>, tensor<3xi32>
  return
}

// -----

// graph.linear_cross_entropy C1
func.func @too_few_targets(%x: tensor<4x8xf32>, %w: tensor<16x8xf32>, %t: tensor<3xi32>) {
  // expected-error @below {{'graph.linear_cross_entropy' op needs a matrix with a row for each target}}
  %0 = graph.linear_cross_entropy %x, %w, %t chunk 2
      : tensor<4x8xf32>, tensor<16x8xf32>, tensor<3xi32>
  return
}

// -----

// graph.linear_cross_entropy C2
func.func @transposed_weight(%x: tensor<4x8xf32>, %w: tensor<8x16xf32>, %t: tensor<4xi32>) {
  // expected-error @below {{'graph.linear_cross_entropy' op needs a weight of classes x the hidden width, and a bias of classes}}
  %0 = graph.linear_cross_entropy %x, %w, %t chunk 2
      : tensor<4x8xf32>, tensor<8x16xf32>, tensor<4xi32>
  return
}

// -----

// graph.linear_cross_entropy C2
func.func @short_bias(%x: tensor<4x8xf32>, %w: tensor<16x8xf32>, %t: tensor<4xi32>,
    %b: tensor<8xf32>) {
  // expected-error @below {{'graph.linear_cross_entropy' op needs a weight of classes x the hidden width, and a bias of classes}}
  %0 = graph.linear_cross_entropy %x, %w, %t bias %b : tensor<8xf32> chunk 2
      : tensor<4x8xf32>, tensor<16x8xf32>, tensor<4xi32>
  return
}

// -----

// graph.linear_cross_entropy C3
func.func @negative_cap(%x: tensor<4x8xf32>, %w: tensor<16x8xf32>, %t: tensor<4xi32>) {
  // expected-error @below {{'graph.linear_cross_entropy' op needs a softcap that is positive, or 0 for none}}
  %0 = graph.linear_cross_entropy %x, %w, %t chunk 2 {softcap = -1.0 : f32}
      : tensor<4x8xf32>, tensor<16x8xf32>, tensor<4xi32>
  return
}

// -----

// graph.linear_cross_entropy C4
func.func @down_alone(%x: tensor<4x8xf32>, %w: tensor<16x8xf32>, %t: tensor<4xi32>) {
  // expected-error @below {{'graph.linear_cross_entropy' op needs both `down` and `up`, as rows x n and classes x n}}
  %0 = graph.linear_cross_entropy %x, %w, %t down %x : tensor<4x8xf32> chunk 2
      : tensor<4x8xf32>, tensor<16x8xf32>, tensor<4xi32>
  return
}

// -----

// graph.linear_cross_entropy C4
func.func @up_of_rows(%x: tensor<4x8xf32>, %w: tensor<16x8xf32>, %t: tensor<4xi32>) {
  // expected-error @below {{'graph.linear_cross_entropy' op needs both `down` and `up`, as rows x n and classes x n}}
  %0 = graph.linear_cross_entropy %x, %w, %t down %x : tensor<4x8xf32> up %x : tensor<4x8xf32> chunk 2
      : tensor<4x8xf32>, tensor<16x8xf32>, tensor<4xi32>
  return
}

// -----

// graph.windows C1
func.func @other_width(%x: tensor<3x8xf32>, %at: tensor<4xi32>, %readers: tensor<3x2xi32>) {
  // expected-error @below {{'graph.windows' op needs a matrix, and one row of its width for each index}}
  %0 = graph.windows %x, %at, %readers
      : (tensor<3x8xf32>, tensor<4xi32>, tensor<3x2xi32>) -> tensor<4x7xf32>
  return
}

// -----

// graph.windows C2
func.func @few_readers(%x: tensor<3x8xf32>, %at: tensor<4xi32>, %readers: tensor<2x2xi32>) {
  // expected-error @below {{'graph.windows' op needs a row of readers for each row of the table}}
  %0 = graph.windows %x, %at, %readers
      : (tensor<3x8xf32>, tensor<4xi32>, tensor<2x2xi32>) -> tensor<4x8xf32>
  return
}

// -----

// graph.lookup_grad C1
func.func @other_width(%i: tensor<3xi32>, %g: tensor<3x4xf32>) {
  // expected-error @below {{'graph.lookup_grad' op needs a matrix, and one row of its width for each index}}
  %0 = graph.lookup_grad %i, %g : (tensor<3xi32>, tensor<3x4xf32>) -> tensor<8x5xf32>
  return
}

// -----

// graph.lookup_grad C2
func.func @narrow_total(%i: tensor<3xi32>, %g: tensor<3x4xf32>, %t: tensor<8x4xf32>) {
  // expected-error @below {{'graph.lookup_grad' op needs an addend of the result's type}}
  %0 = graph.lookup_grad %i, %g plus %t : (tensor<3xi32>, tensor<3x4xf32>, tensor<8x4xf32>) -> tensor<8x4xbf16>
  return
}

// -----

// graph.compact C1
func.func @other_length(%i: tensor<3xi32>) {
  // expected-error @below {{'graph.compact' op needs vectors of one length}}
  %0:3 = graph.compact %i : (tensor<3xi32>) -> (tensor<3xi32>, tensor<2xi32>, tensor<3xi32>)
  return
}

// -----

// graph.top_k C1
func.func @too_many(%x: tensor<3x2xf32>) {
  // expected-error @below {{cannot choose 4 of 2 elements}}
  %0:2 = graph.top_k %x : (tensor<3x2xf32>) -> (tensor<3x4xf32>, tensor<3x4xi32>)
  return
}

// -----

// graph.group_by C1
func.func @uneven_parts(%i: tensor<4xi32>) {
  // expected-error @below {{cannot divide 3 groups and 4 rows into 2 parts}}
  %0:3 = graph.group_by %i {parts = 2 : i64} : (tensor<4xi32>) -> (tensor<3xi32>, tensor<4xi32>, tensor<4xi32>)
  return
}

// -----

// graph.gather_sum C1
func.func @few_readers(%t: tensor<4x8xf32>, %i: tensor<2x2xi32>) {
  // expected-error @below {{readers for each row of the table}}
  %0 = graph.gather_sum %t, %i, %i : (tensor<4x8xf32>, tensor<2x2xi32>, tensor<2x2xi32>) -> tensor<2x8xf32>
  return
}

// -----

// graph.mixture C1
func.func @few_choices(%x: tensor<4x8xf32>, %c: tensor<4x1xi32>, %w: tensor<4x2xf32>, %g: tensor<3x6x8xf32>,
    %d: tensor<3x8x3xf32>) {
  // expected-error @below {{needs as many choices as weights}}
  %0 = graph.mixture %x to %c by %w through %g, %d
      : (tensor<4x8xf32>, tensor<4x1xi32>, tensor<4x2xf32>, tensor<3x6x8xf32>, tensor<3x8x3xf32>)
      -> tensor<4x8xf32>
  return
}

// -----

// graph.mixture C2
func.func @odd_stack(%x: tensor<4x8xf32>, %c: tensor<4x2xi32>, %w: tensor<4x2xf32>, %g: tensor<3x5x8xf32>,
    %d: tensor<3x8x3xf32>) {
  // expected-error @below {{needs stacks of E x 2I x H}}
  %0 = graph.mixture %x to %c by %w through %g, %d
      : (tensor<4x8xf32>, tensor<4x2xi32>, tensor<4x2xf32>, tensor<3x5x8xf32>, tensor<3x8x3xf32>)
      -> tensor<4x8xf32>
  return
}

// -----

// graph.mixture C3
func.func @one_factor(%x: tensor<4x8xf32>, %c: tensor<4x2xi32>, %w: tensor<4x2xf32>, %g: tensor<3x6x8xf32>,
    %d: tensor<3x8x3xf32>) {
  // expected-error @below {{needs two factors that fit their stack}}
  %0 = graph.mixture %x to %c by %w through %g, %d plus (%d)
      : (tensor<4x8xf32>, tensor<4x2xi32>, tensor<4x2xf32>, tensor<3x6x8xf32>, tensor<3x8x3xf32>, tensor<3x8x3xf32>)
      -> tensor<4x8xf32>
  return
}

// -----

func.func @split(%x: tensor<8x4xf32>) {
  // expected-error @+1 {{has tiles that do not add up to its input}}
  %0:2 = graph.split %x : (tensor<8x4xf32>) -> (tensor<4x4xf32>, tensor<3x4xf32>)
  return
}

// -----

func.func @split(%x: tensor<8x4xf32>) {
  // expected-error @+1 {{has a tile that differs from its input in more than its first axis}}
  %0:2 = graph.split %x : (tensor<8x4xf32>) -> (tensor<4x4xf32>, tensor<4x2xf32>)
  return
}
