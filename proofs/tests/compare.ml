(* The hand-written arrays, products and processes must return what their Coq definitions do. *)

module D = Definitions

let differs what = failwith (what ^ " differs from its Coq definition")
let same what ours theirs = for i = 0 to 14 do if not (Z.equal (ours i) (theirs i)) then differs what done

(* Zeros, long runs of ones, and numbers at the edges of a limb, of a machine word and of a sum. *)
let number lengths =
  let length = lengths.(Random.int (Array.length lengths)) in
  let power = Z.shift_left Z.one length in
  let any () = Z.rem (Z.of_bits (String.init ((length / 8) + 1) (fun _ -> Char.chr (Random.int 256)))) power in
  let size = match Random.int 5 with 0 -> Z.zero | 1 -> power | 2 -> Z.pred power | _ -> any () in
  if Random.bool () then size else Z.neg size

let lengths () = Array.init 2 (fun _ -> [| 0; 1; 14; 24; 31; 32; 47; 48; 49; 62; 63; 64; 96; 128; 300 |].(Random.int 15))
let vector () = let l = lengths () in Array.get (Array.init 15 (fun _ -> number l))

(* Columns come in any order and may repeat. Some rows are one row, shifted. *)
let rows () =
  let l = lengths () in
  let row () = List.init (Random.int 9) (fun _ -> (Random.int 10, number l)) in
  let common = row () in
  let shifted i = List.map (fun (j, c) -> (j + (i mod 5), c)) common in
  Array.get (Array.init 15 (fun i -> if Random.bool () then row () else shifted i))

let () =
  Random.init 0;
  for _ = 1 to 2000 do
    let n = Random.int 15 and m = Random.int 15 and height = Random.int 15 and v = vector () and rows = rows () in
    let ours = Matrices.pack (height, rows) and theirs = { D.packed_rows = height; row_at = rows } in
    same "memo" (Runtime.memo n v) (D.memo n v);
    let by_key cached = let f = cached (fun (i, key) -> Z.add (v i) key) in fun i -> f (i mod 3, v (i mod 5)) in
    same "cached" (by_key Runtime.cached) (by_key D.cached);
    same "of_list" (Runtime.of_list Z.one (List.init n v)) (D.of_list Z.one (List.init n v));
    same "zvector" (Runtime.zvector n v) (D.zvector n v);
    same "combination" (Runtime.combination n m v rows) (D.combination n m v rows);
    same "matvec" (Matrices.matvec ours v) (D.matvec theirs v);
    same "vecmat" (Matrices.vecmat n m v ours) (D.vecmat n m v theirs);
    if Matrices.sparse_vecmat n (rows 0) ours <> D.sparse_vecmat n (rows 0) theirs then differs "sparse_vecmat"
  done

let () =
  let parent = Unix.getpid () in
  Processes.patience := 0.;
  for n = 0 to 14 do
    let v = vector () and away () = Unix.getpid () <> parent in
    Processes.count := 2 + (n mod 3);
    same "parallel" (Processes.parallel n v) (D.parallel n v);
    let elsewhere = Processes.parallel n (fun _ -> away ()) in
    if n > 1 && not (List.for_all elsewhere (List.init n Fun.id)) then failwith "parallel did not share its work";
    (* A worker that is killed or fails, or whose result cannot be copied, leaves its share to the parent. *)
    let killed i = if away () && i = 3 then Unix.kill (Unix.getpid ()) Sys.sigkill; v i in
    let failing i = if away () && i = 4 then raise Out_of_memory else v i in
    let functions = Processes.parallel n (fun i () -> v i) in
    List.iter (fun f -> same "parallel" f v) Processes.[ parallel n killed; parallel n failing; (fun i -> functions i ()) ]
  done
