(* Read the canonical form of a network, and unroll its blocks. docs/reference/certificates.md describes the form.
   Nothing here is proved. *)

module C = Checker

exception Uncovered of string

let integer word =
  let n = Z.of_string word in
  if Z.to_string n <> word then failwith "a number is malformed";
  n

let size word = Z.to_int (integer word)

(* A number with a square root is the only one that has a parenthesis. *)
let rational word =
  if String.contains word '(' then raise (Uncovered ("irrational number, and the network has " ^ String.escaped word));
  match List.map integer (String.split_on_char '/' word) with
  | [ n ] -> Q.of_bigint n
  | [ n; d ] when Z.sign d > 0 -> Q.make n d
  | _ -> failwith "a number is malformed"

let rectifies = function
  | "relu" -> C.Relu
  | "identity" -> C.Identity
  | other -> raise (Uncovered ("activation but ReLU, and the network has " ^ String.escaped other))

let line channel = String.split_on_char ' ' (input_line channel)
let values read channel = Array.map read (Array.of_list (line channel))

let three_sizes channel =
  match List.map size (line channel) with [ a; b; c ] -> (a, b, c) | _ -> failwith "a layer's sizes are malformed"

let words channel count =
  let bytes = really_input_string channel (8 * count) in
  Array.init count (fun k -> Z.of_int64 (String.get_int64_le bytes (8 * k)))

let indices channel count = Array.map Z.to_int (words channel count)

(* The distinct values, and then for each unit the place of its value among them. *)
let palette read channel count =
  let distinct = values read channel in
  Array.map (Array.get distinct) (indices channel count)

let to_coq (q : Q.t) : C.q = { qnum = q.num; qden = q.den }

(* Read so many coefficients. The result adds coefficient c, times a scale, to the matrix `rows` at (i, j). *)
let coefficients channel count rows width =
  let mantissas = words channel count in
  let exponents = indices channel count in
  fun scale i j c ->
    if j < 0 || j >= width then failwith "a column is out of range";
    if Z.sign mantissas.(c) <> 0 then
      let value = Q.mul scale (Q.of_bigint mantissas.(c)) and e = exponents.(c) in
      rows.(i) <- (j, C.Exact (to_coq (if e < 0 then Q.div_2exp value (-e) else Q.mul_2exp value e))) :: rows.(i)

let neurons rows biases rectifying =
  let ascending = List.sort (fun (j, _) (k, _) -> Int.compare j k) in
  let rows = Array.map ascending rows and biases = Array.map (fun q -> C.Exact (to_coq q)) biases in
  let get values default = Runtime.of_list default (Array.to_list values) in
  { C.neurons = Array.length rows; incoming = get rows []; offset = get biases (C.Exact (to_coq Q.zero));
    applies = get rectifying C.Identity }

let repeat count f = for k = 0 to count - 1 do f k done

(* The numbers of positions, windows and taps; and a loop over each (position, window, tap) where the tap reads. *)
let rec geometry = function
  | [] -> ((1, 1, 1), fun f -> f 0 0 0)
  | length :: windows :: kernel :: stride :: dilation :: padding :: rest ->
      let (ps, ws, ts), inner = geometry rest in
      let each f =
        repeat windows (fun w ->
            repeat kernel (fun t ->
                let p = (w * stride) + (t * dilation) - padding in
                if 0 <= p && p < length then inner (fun p' w' t' -> f ((p * ps) + p') ((w * ws) + w') ((t * ts) + t'))))
      in
      ((length * ps, windows * ws, kernel * ts), each)
  | _ -> failwith "a convolution's axes are malformed"

(* A pattern's number of coefficients, and a loop over its entries (row, column, coefficient). *)
let pattern channel height width kind sizes =
  match (kind, sizes) with
  | "dense", [] -> (height * width, fun f -> repeat (height * width) (fun c -> f (c / width) (c mod width) c))
  | "diagonal", [] -> (height, fun f -> repeat height (fun c -> f c c c))
  | "sparse", [ count ] ->
      let rows = indices channel count in
      let columns = indices channel count in
      (count, fun f -> repeat count (fun c -> f rows.(c) columns.(c) c))
  | "convolution", channels :: filters :: groups :: samples :: ((0 | 1) as transposed) :: axes ->
      let (positions, windows, taps), each_tap = geometry axes and reach = channels / groups in
      let each f =
        repeat samples (fun sample ->
            repeat filters (fun filter ->
                repeat reach (fun k ->
                    let target = (sample * filters) + filter in
                    let source = (sample * channels) + (filter / (filters / groups) * reach) + k in
                    each_tap (fun p w t ->
                        let c = (((filter * reach) + k) * taps) + t in
                        if transposed = 1 then f ((target * positions) + p) ((source * windows) + w) c
                        else f ((target * windows) + w) ((source * positions) + p) c))))
      in
      (filters * reach * taps, each)
  | _ -> failwith "a block's pattern is malformed"

let block channel rows width =
  match line channel with
  | h :: w :: kind :: sizes ->
      let scales = palette rational channel (size h) in
      let is = indices channel (size h) in
      let js = indices channel (size w) in
      let count, each = pattern channel (size h) (size w) kind (List.map size sizes) in
      let add = coefficients channel count rows width in
      each (fun i j c -> add scales.(i) is.(i) js.(j) c)
  | _ -> failwith "a block's sizes are malformed"

(* A layer's number of inputs, and its neurons. *)
let layer channel =
  let height, width, blocks = three_sizes channel in
  let biases = palette rational channel height in
  let rectifying = palette rectifies channel height in
  let rows = Array.make height [] in
  repeat blocks (fun _ -> block channel rows width);
  (width, neurons rows biases rectifying)

(* The same in the form lipcert-network-1, which lists each unit and each entry. *)
let listed_layer channel =
  let height, width, count = three_sizes channel in
  let per_unit read =
    let found = values read channel in
    if Array.length found <> height then failwith "a line has the wrong length";
    found
  in
  let scales = per_unit rational in
  let biases = per_unit rational in
  let rectifying = per_unit rectifies in
  let is = indices channel count in
  let js = indices channel count in
  let rows = Array.make height [] in
  let add = coefficients channel count rows width in
  repeat count (fun c -> add scales.(is.(c)) is.(c) js.(c) c);
  (width, neurons rows biases rectifying)

let read path : C.network =
  let channel = open_in_bin path in
  match line channel with
  | [ (("lipcert-network-1" | "lipcert-network-2") as form); depth; (("0" | "1") as biases) ] ->
      let layer = if form = "lipcert-network-1" then listed_layer else layer in
      let layers = Array.to_list (Array.init (size depth) (fun _ -> layer channel)) in
      if pos_in channel <> in_channel_length channel then failwith "the file goes on after its last layer";
      { inputs = fst (List.hd layers); layers = List.map snd layers; biases_known = biases = "1" }
  | _ -> failwith "this is not the canonical form of a network"
