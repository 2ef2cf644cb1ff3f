(* The products of coq/Base/Matrices.v, in machine words. Each returns the function that its Coq definition does.

   Integers are cut into limbs of 48 bits, so that a sum of 2^30 products of limbs fits into 128 bits. *)

let limb = 48
let mask = Z.of_int ((1 lsl limb) - 1)

(* The integers as words, a string per limb and the lowest limb first. Only the last limb can be negative. *)
let rec cut values =
  let short = Array.for_all (fun x -> Z.numbits x <= limb) values in
  let words = Bytes.create (8 * Array.length values) in
  let put k x = Bytes.set_int64_ne words (8 * k) (Int64.of_int (Z.to_int (if short then x else Z.logand x mask))) in
  Array.iteri put values;
  Bytes.unsafe_to_string words :: (if short then [] else cut (Array.map (fun x -> Z.shift_right x limb) values))

(* One limb of a row. words.c reads the first three fields. *)
type row = { first : int; columns : string; weights : string; place : int }
type stored = { rows : row list array; breadth : int; limbs : int }
type packed = { height : int; row_at : int -> (int * Z.t) list; stored : stored Lazy.t }

external add_product : bytes -> int -> row -> string -> unit = "lipcheck_add_product" [@@noalloc]
external add_multiple : bytes -> int -> row -> string -> unit = "lipcheck_add_multiple" [@@noalloc]

(* Equal strings are kept once, so the rows of a convolution take little room. *)
let store height row_at =
  let known = Hashtbl.create 16 and breadth = ref 0 and limbs = ref 1 and words = ref 0 in
  let shared s = try Hashtbl.find known s with Not_found -> Hashtbl.add known s s; s in
  let row i =
    let entries = Array.of_list (row_at i) in
    let first = Array.fold_left (fun least (j, _) -> Int.min least j) max_int entries in
    let columns = Bytes.create (8 * Array.length entries) and parts = cut (Array.map snd entries) in
    Array.iteri (fun k (j, _) -> Bytes.set_int64_ne columns (8 * k) (Int64.of_int (j - first))) entries;
    Array.iter (fun (j, _) -> breadth := Int.max !breadth (j + 1)) entries;
    limbs := Int.max !limbs (List.length parts);
    words := !words + (Array.length entries * List.length parts);
    let columns = shared (Bytes.unsafe_to_string columns) in
    if columns = "" then [] else List.mapi (fun place part -> { first; columns; weights = shared part; place }) parts
  in
  let rows = Array.init height row in
  (* No sum takes more than one product from each word. *)
  if !words > 1 lsl 30 then raise Out_of_memory;
  { rows; breadth = !breadth; limbs = !limbs }

let pack (height, row_at) = { height; row_at; stored = lazy (store height row_at) }

(* Entry i of an array of 128-bit integers. *)
let read sums i =
  let at = (16 * i) + if Sys.big_endian then 8 else 0 in
  let low = Bytes.get_int64_ne sums at and high = Bytes.get_int64_ne sums (at lxor 8) in
  let carried = Int64.(sub high (shift_right low 63)) and small = Int64.to_int low in
  if carried = 0L && Int64.of_int small = low then Z.of_int small
  else Z.add (Z.shift_left (Z.of_int64 carried) 64) (Z.of_int64 low)

(* Apply one of the two loops to each limb of the first m rows and each limb of the vector. There are n results. *)
let product ~forward a m n vector =
  let parts = cut vector in
  let sums = Array.init (a.limbs + List.length parts - 1) (fun _ -> Bytes.make (16 * n) '\000') in
  let rec add offset part i = function
    | [] -> ()
    | row :: rest ->
        if forward then add_product sums.(offset + row.place) i row part
        else add_multiple sums.(offset + row.place) i row part;
        add offset part i rest
  in
  List.iteri (fun offset part -> for i = 0 to m - 1 do add offset part i a.rows.(i) done) parts;
  let rec total i k =
    let own = read sums.(k) i in
    if k + 1 = Array.length sums then own else Z.add own (Z.shift_left (total i (k + 1)) limb)
  in
  Array.init n (fun i -> total i 0)

let matvec a v =
  let s = Lazy.force a.stored in
  let image = product ~forward:true s a.height a.height (Array.init s.breadth v) in
  fun i ->
    if i < a.height then image.(i) else List.fold_left (fun sum (j, c) -> Z.add sum (Z.mul c (v j))) Z.zero (a.row_at i)

let vecmat n m c a =
  let s = if m <= a.height then Lazy.force a.stored else store m a.row_at in
  let image = product ~forward:false s m s.breadth (Array.init m c) and n = Int.min n s.breadth in
  fun j -> if j < n then image.(j) else Z.zero
