(* Read the canonical form of a network, which docs/reference/certificates.md describes, into the records of
   Statement.v and Statements/Operators.v. Nothing here is proved. *)

module C = Checker

let integer word =
  let n = Z.of_string word in
  if Z.to_string n <> word then failwith "a number is malformed";
  n

let below bound n = if Z.sign n >= 0 && Z.lt n (Z.of_int bound) then Z.to_int n else failwith "an index is out of range"
let size word = below (1 lsl 31) (integer word)

let rational word : C.q =
  match List.map integer (String.split_on_char '/' word) with
  | [ n ] -> { qnum = n; qden = Z.one }
  | [ n; d ] when Z.sign d > 0 -> { qnum = n; qden = d }
  | _ -> failwith "a number is malformed"

(* FACTOR/sqrt(SQUARE), as the pair (square, factor). *)
let term word =
  match String.split_on_char '(' word with
  | [ factor; square ] when String.ends_with ~suffix:"/sqrt" factor && String.ends_with ~suffix:")" square ->
      let without count s = rational (String.sub s 0 (String.length s - count)) in
      (without 1 square, without 5 factor)
  | _ -> failwith "a number is malformed"

(* If one number has a root, all become sums of roots, since the Python checker then rounds them all alike. *)
let reals words : C.real array =
  let rooted word = String.contains word '(' and one = rational "1" in
  let terms word =
    if rooted word then List.map term (String.split_on_char '+' word)
    else if word = "0" then []
    else [ (one, rational word) ]
  in
  let irrational = Array.exists rooted words in
  Array.map (fun word -> if irrational then C.Surd (one, terms word) else C.Exact (rational word)) words

let curve name parameters : C.curve =
  match (name, List.map rational parameters) with
  | "tanh", [] -> Tanh | "sigmoid", [] -> Sigmoid | "softplus", [] -> Softplus | "elu", [ a ] -> Elu a
  | "gelu", [] -> Gelu None | "gelu", [ c ] -> Gelu (Some c) | "gelu_tanh", [] -> GeluTanh | "mish", [] -> Mish
  | "silu", [] -> Silu (rational "1", rational "0") | "silu", [ a; b ] -> Silu (a, b)
  | "softsign", [] -> Softsign | "hardswish", [] -> Hardswish | "over_sqrt", [ v ] -> OverSqrt v
  | "erf", [] -> Erf | "sin", [] -> Sin | "cos", [] -> Cos | "exp", [] -> Exp | "log", [] -> Log
  | "square", [] -> Square | "power", [ p ] -> Power p | "reciprocal", [] -> Power (rational "-1")
  | "sqrt", [] -> Power (rational "1/2") | "rsqrt", [] -> Power (rational "-1/2")
  | _ -> failwith "an activation is unknown"

(* NAME, or NAME(PARAMETER,...). *)
let activation word : C.activation =
  match String.split_on_char '(' word with
  | [ "relu" ] -> Relu
  | [ "identity" ] -> Identity
  | [ name ] -> Smooth (curve name [])
  | [ name; rest ] when String.ends_with ~suffix:")" rest ->
      Smooth (curve name (String.split_on_char ',' (String.sub rest 0 (String.length rest - 1))))
  | _ -> failwith "an activation is malformed"

let line channel = String.split_on_char ' ' (input_line channel)

let three_sizes channel =
  match List.map size (line channel) with [ a; b; c ] -> (a, b, c) | _ -> failwith "a layer's sizes are malformed"

let words channel count =
  if count > in_channel_length channel / 8 then raise End_of_file;
  let bytes = really_input_string channel (8 * count) in
  Array.init count (fun k -> Z.of_int64 (String.get_int64_le bytes (8 * k)))

let indices channel count bound = Array.map (below bound) (words channel count)

(* The distinct values, and then for each unit the place of its value among them. *)
let palette read channel count =
  let distinct = read (Array.of_list (line channel)) in
  Array.map (Array.get distinct) (indices channel count (Array.length distinct))

(* Each is its mantissa times 2 to its exponent. *)
let coefficients channel count =
  let mantissas = words channel count in
  let number m e : C.q =
    let e = Z.to_int e in
    { qnum = Z.shift_left m (Int.max e 0); qden = Z.shift_left Z.one (Int.max (-e) 0) }
  in
  let exponents = words channel count in
  (Array.get (Array.map2 number mantissas exponents), mantissas, exponents)

let sparse channel height width count =
  let rows = indices channel count height in
  let columns = indices channel count width and listed = Array.make height [] in
  for c = count - 1 downto 0 do
    listed.(rows.(c)) <- (columns.(c), c) :: listed.(rows.(c))
  done;
  C.SparsePattern (Array.get listed)

let rec axes = function
  | [] -> []
  | positions :: windows :: taps :: stride :: dilation :: padding :: rest ->
      { C.positions = size positions; windows = size windows; taps = size taps; stride = Z.of_int (size stride);
        dilation = Z.of_int (size dilation); padding = integer padding } :: axes rest
  | _ -> failwith "a convolution's axes are malformed"

(* A product of sizes, which cannot overflow. *)
let product sizes = below max_int (List.fold_left (fun n k -> Z.mul n (Z.of_int k)) Z.one sizes)

(* A pattern, and its number of coefficients. *)
let pattern channel height width = function
  | [ "dense" ] -> (C.DensePattern width, product [ height; width ])
  | [ "diagonal" ] when height = width -> (C.DiagonalPattern, height)
  | [ "sparse"; count ] -> (sparse channel height width (size count), size count)
  | "convolution" :: channels :: filters :: groups :: samples :: (("0" | "1") as transposed) :: rest ->
      let channels = size channels and filters = size filters and groups = size groups and samples = size samples in
      let transposed = transposed = "1" and axes = axes rest in
      if channels mod groups <> 0 || filters mod groups <> 0
         || height <> product (samples :: filters :: List.map (C.output_side transposed) axes)
         || width <> product (samples :: channels :: List.map (C.input_side transposed) axes)
      then failwith "a convolution's sizes do not fit together";
      ( C.ConvolutionPattern (channels, filters, groups, transposed, axes),
        product (filters :: (channels / groups) :: List.map (fun (a : C.axis) -> a.taps) axes) )
  | _ -> failwith "a block's pattern is malformed"

let or_else default values i = if i < Array.length values then values.(i) else default

(* The pattern's row and column of a place that holds coefficient c. *)
let site (pattern : C.pattern) height count =
  match pattern with
  | ConvolutionPattern (channels, filters, groups, transposed, axes) ->
      let reach = channels / groups and kernel = C.volume (fun (a : C.axis) -> a.taps) axes in
      let outs = C.volume (C.output_side transposed) axes and ins = C.volume (C.input_side transposed) axes in
      fun c ->
        let filter = c / kernel / reach in
        (filter * outs, ((filter / (filters / groups) * reach) + (c / kernel mod reach)) * ins)
  | _ ->
      let sites = Array.make count (0, 0) in
      for i = 0 to height - 1 do List.iter (fun (j, c) -> sites.(c) <- (i, j)) (C.pattern_entries pattern i) done;
      Array.get sites

(* Advice, which no theorem depends on: the bits that Block.rational_scales adds, if entry (i, j) is multiplied by
   2^(shift i j). The result is None outside the block. *)
let guard (block : C.block) rows columns mantissas exponents =
  if Array.length rows = 0 || (match block.row_scale 0 with Exact _ -> true | Surd _ -> false) then fun _ _ _ -> None
  else
    let site = site block.block_pattern (Array.length rows) (Array.length exponents) and inside = Hashtbl.create 16 in
    Array.iter (fun j -> Hashtbl.replace inside j ()) columns;
    fun shift ->
      let shifted c e = let i, j = site c in Z.add e (shift rows.(i) columns.(j)) in
      let length = Array.fold_left (fun n m -> Int.max n (Z.numbits m)) 0 mantissas in
      let bits = Some (Z.add (Z.of_int length) (Array.fold_left Z.max Z.zero (Array.mapi shifted exponents))) in
      fun i j -> if block.pattern_row i <> None && Hashtbl.mem inside j then bits else None

let block channel height width =
  match line channel with
  | h :: w :: description ->
      let scales = palette reals channel (size h) and places = Array.make height None in
      let put k row = if places.(row) = None then places.(row) <- Some k else failwith "a block repeats a row" in
      let rows = indices channel (size h) height in
      Array.iteri put rows;
      let columns = indices channel (size w) width in
      let block_pattern, count = pattern channel (size h) (size w) description in
      let stored_coefficient, mantissas, exponents = coefficients channel count in
      let block : C.block =
        { block_pattern; pattern_row = or_else None places; layer_column = Array.get columns;
          row_scale = Array.get scales; stored_coefficient }
      in
      (block, guard block rows columns mantissas exponents)
  | _ -> failwith "a block's sizes are malformed"

let layer_of biases activations blocks : C.layer =
  { neurons = Array.length biases; incoming = C.block_rows blocks; offset = or_else (C.Exact (rational "0")) biases;
    applies = or_else C.Identity activations }

(* A layer's number of inputs, the layer, and the guards of its blocks. *)
let layer channel =
  let height, width, count = three_sizes channel in
  let biases = palette reals channel height in
  let activations = palette (Array.map activation) channel height in
  let blocks, guards = List.split (Array.to_list (Array.init count (fun _ -> block channel height width))) in
  (width, layer_of biases activations blocks, guards)

(* The same in the form lipcert-network-1, which lists each unit and each entry. *)
let listed_layer channel =
  let height, width, count = three_sizes channel in
  let per_unit read =
    let found = read (Array.of_list (line channel)) in
    if Array.length found <> height then failwith "a line has the wrong length";
    found
  in
  let scales = per_unit reals in
  let biases = per_unit reals in
  let activations = per_unit (Array.map activation) in
  let block_pattern = sparse channel height width count in
  let stored_coefficient, _, _ = coefficients channel count in
  let block : C.block =
    { block_pattern; pattern_row = (fun i -> if i < height then Some i else None); layer_column = Fun.id;
      row_scale = Array.get scales; stored_coefficient }
  in
  (width, layer_of biases activations [ block ], [])

let read path : C.network =
  let channel = open_in_bin path in
  match line channel with
  | [ (("lipcert-network-1" | "lipcert-network-2") as form); depth; (("0" | "1") as biases) ] ->
      let layer = if form = "lipcert-network-1" then listed_layer else layer in
      let layers = Array.to_list (Array.init (size depth) (fun _ -> layer channel)) in
      if pos_in channel <> in_channel_length channel then failwith "the file goes on after its last layer";
      let guard_bits k shift =
        let guards = match List.nth_opt layers k with Some (_, _, all) -> List.map (fun g -> g shift) all | None -> [] in
        fun i j -> Option.value (List.find_map (fun g -> g i j) guards) ~default:Z.zero
      in
      let inputs, _, _ = List.hd layers in
      { inputs; layers = List.map (fun (_, layer, _) -> layer) layers; biases_known = biases = "1"; guard_bits }
  | _ -> failwith "this is not the canonical form of a network"
