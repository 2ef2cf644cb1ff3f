(* The products of coq/Base/Matrices.v, in machine words. Each returns what its Coq definition does.

   Integers are cut into limbs of 48 bits, so that a sum of 2^30 products of limbs fits into 128 bits. *)

let limb = 48
let short x = Z.numbits x <= limb
let lowest x = Z.logand x (Z.of_int ((1 lsl limb) - 1))

let words numbers =
  let bytes = Bytes.create (8 * Array.length numbers) in
  Array.iteri (fun k n -> Bytes.set_int64_ne bytes (8 * k) (Int64.of_int n)) numbers;
  Bytes.unsafe_to_string bytes

(* A string of words per limb, the lowest limb first. *)
let rec cut values =
  if Array.for_all short values then [ words (Array.map Z.to_int values) ]
  else words (Array.map (fun x -> Z.to_int (lowest x)) values) :: cut (Array.map (fun x -> Z.shift_right x limb) values)

(* The limb number [place] of a row. words.c reads the first four fields. *)
type row = { first : int; count : int; columns : string; weights : string; place : int }
type stored = { rows : row list array; breadth : int; limbs : int; size : int }
type packed = { height : int; row_at : int -> (int * Z.t) list; stored : stored Lazy.t }

external add_product : bytes -> int -> row -> string -> unit = "lipcheck_add_product" [@@noalloc]
external add_multiple : bytes -> int -> row -> unit = "lipcheck_add_multiple" [@@noalloc]

(* Equal strings are kept once, so the rows of a convolution take little room. *)
let store height row_at =
  let known = Hashtbl.create 16 and breadth = ref 0 and limbs = ref 1 and size = ref 0 in
  let shared s = try Hashtbl.find known s with Not_found -> Hashtbl.add known s s; s in
  let row i =
    let entries = Array.of_list (row_at i) in
    let first = Array.fold_left (fun least (j, _) -> Int.min least j) max_int entries in
    let columns = shared (words (Array.map (fun (j, _) -> j - first) entries)) and count = Array.length entries in
    let parts = if count = 0 then [] else cut (Array.map snd entries) in
    Array.iter (fun (j, _) -> breadth := Int.max !breadth (j + 1)) entries;
    limbs := Int.max !limbs (List.length parts);
    size := Int.max !size (count * List.length parts);
    List.mapi (fun place part -> { first; count; columns; weights = shared part; place }) parts
  in
  let rows = Array.init height row in
  { rows; breadth = !breadth; limbs = !limbs; size = !size }

let pack (height, row_at) = { height; row_at; stored = lazy (store height row_at) }

(* A sum takes at most one product from each word of each row that it uses. No row has more than [size] words. *)
let require_room s rows = if rows > (1 lsl 30) / Int.max 1 s.size then raise Out_of_memory

(* Entry i of [sums.(k)] is a 128-bit integer that counts 2^(48 k) times. This adds them up, from k on. *)
let rec total sums k i =
  let at = (16 * i) + if Sys.big_endian then 8 else 0 in
  let low = Bytes.get_int64_ne sums.(k) at and high = Bytes.get_int64_ne sums.(k) (at lxor 8) in
  let carried = Int64.(sub high (shift_right low 63)) and small = Int64.to_int low in
  let own =
    if carried = 0L && Int64.of_int small = low then Z.of_int small
    else Z.add (Z.shift_left (Z.of_int64 carried) 64) (Z.of_int64 low)
  in
  if k + 1 = Array.length sums then own else Z.add own (Z.shift_left (total sums (k + 1) i) limb)

let zeros count n = Array.init count (fun _ -> Bytes.make (16 * n) '\000')

let matvec a v =
  let s = Lazy.force a.stored in
  let parts = cut (Array.init s.breadth v) in
  let sums = zeros (s.limbs + List.length parts - 1) a.height in
  let add offset part i = List.iter (fun row -> add_product sums.(offset + row.place) i row part) in
  require_room s 1;
  List.iteri (fun offset part -> Array.iteri (add offset part) s.rows) parts;
  let image = Array.init a.height (total sums 0) in
  fun i ->
    if i < a.height then image.(i) else List.fold_left (fun sum (j, c) -> Z.add sum (Z.mul c (v j))) Z.zero (a.row_at i)

(* The sum of c times row i, over the pairs (i, c): how many of its first n entries can differ from 0, and the sums. *)
let combined n pairs a =
  let rec survey height count = function
    | [] -> (height, count)
    | (i, _) :: rest -> survey (Int.max height (i + 1)) (count + 1) rest
  in
  let height, count = survey 0 0 pairs in
  let s = if height <= a.height then Lazy.force a.stored else store height a.row_at in
  let sums = ref (zeros s.limbs s.breadth) in
  let rec add_limb offset c = function
    | [] -> ()
    | row :: rest -> add_multiple !sums.(offset + row.place) c row; add_limb offset c rest
  in
  let rec add offset c row =
    if offset + s.limbs > Array.length !sums then sums := Array.append !sums (zeros 1 s.breadth);
    if short c then add_limb offset (Z.to_int c) row
    else (add_limb offset (Z.to_int (lowest c)) row; add (offset + 1) (Z.shift_right c limb) row)
  in
  require_room s count;
  List.iter (fun (i, c) -> add 0 c s.rows.(i)) pairs;
  (Int.min n s.breadth, !sums)

(* The pairs (j, f j) for j < n that are not 0, in front of [rest]. *)
let rec nonzeros n f rest =
  if n = 0 then rest else
  let value = f (n - 1) in
  nonzeros (n - 1) f (if Z.equal value Z.zero then rest else (n - 1, value) :: rest)

let vecmat n m c a =
  let n, sums = combined n (nonzeros m c []) a in
  let image = Array.init n (fun j -> total sums 0 j) in
  fun j -> if j < n then image.(j) else Z.zero

let sparse_vecmat n c a =
  let n, sums = combined n c a in
  nonzeros n (fun j -> total sums 0 j) []
