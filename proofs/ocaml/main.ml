(* lipcheck-verified CERTIFICATE NETWORK: read both files, run the extracted checker, and print its claim.
   docs/verified.md describes the files. Nothing here is proved. *)

module C = Checker

let stop code message =
  prerr_endline ("lipcheck-verified: " ^ message);
  exit code

(* Yojson reads more than JSON, and keeps repeated keys. *)
let rec json : Yojson.Safe.t -> C.json = function
  | `Null -> Null
  | `Bool b -> Boolean b
  | `Int n -> Integer (Z.of_int n)
  | `Intlit digits -> Integer (Z.of_string digits)
  | `String s -> Text s
  | `List items -> Sequence (Runtime.map json items)
  | `Assoc pairs ->
      if List.compare_lengths (List.sort_uniq String.compare (List.rev_map fst pairs)) pairs <> 0 then
        stop 1 "rejected: an object repeats a key";
      Mapping (Runtime.map (fun (key, value) -> (key, json value)) pairs)
  | _ -> stop 1 "rejected: a JSON number must be an integer"

let integer word =
  let n = Z.of_string word in
  if Z.to_string n <> word then failwith "a number is malformed";
  n

let rational word =
  match List.map integer (String.split_on_char '/' word) with
  | [ n ] -> Q.of_bigint n
  | [ n; d ] when Z.sign d > 0 -> Q.make n d
  | _ -> failwith "a number is malformed"

let to_coq (q : Q.t) : C.q = { qnum = q.num; qden = q.den }
let line channel = String.split_on_char ' ' (input_line channel)
let size word = Z.to_int (integer word)

(* A layer's number of inputs, and its neurons. *)
let layer channel =
  let height, width, count =
    match List.map size (line channel) with [ h; w; c ] -> (h, w, c) | _ -> failwith "a layer's sizes are malformed"
  in
  let per_unit read =
    let words = Array.of_list (line channel) in
    if Array.length words <> height then failwith "a line has the wrong length";
    Array.map read words
  in
  let scales = per_unit rational in
  let biases = per_unit rational in
  let rectifies =
    per_unit (function
      | "relu" -> true
      | "identity" -> false
      | other -> stop 3 ("the theorem covers no activation but ReLU, and the network has " ^ String.escaped other))
  in
  let block = really_input_string channel (32 * count) in
  let word part k = Z.of_int64 (String.get_int64_le block (8 * ((part * count) + k))) in
  let rows = Array.make height [] in
  for k = count - 1 downto 0 do
    let i = Z.to_int (word 0 k) and j = Z.to_int (word 1 k) and exponent = Z.to_int (word 3 k) in
    if j < 0 || j >= width then failwith "a column is out of range";
    let value = Q.mul scales.(i) (Q.of_bigint (word 2 k)) in
    let value = if exponent < 0 then Q.div_2exp value (-exponent) else Q.mul_2exp value exponent in
    rows.(i) <- (j, to_coq value) :: rows.(i)
  done;
  (width, List.init height (fun i -> { C.incoming = rows.(i); offset = to_coq biases.(i); rectifies = rectifies.(i) }))

let network path : C.network =
  let channel = open_in_bin path in
  match line channel with
  | [ "lipcert-network-1"; depth; (("0" | "1") as biases) ] ->
      let layers = Array.to_list (Array.init (size depth) (fun _ -> layer channel)) in
      if pos_in channel <> in_channel_length channel then failwith "the file goes on after its last layer";
      { inputs = fst (List.hd layers); layers = List.map snd layers; biases_known = biases = "1" }
  | _ -> failwith "this is not the canonical form of a network"

(* Every field of the claim of Statement.v, with no default left implicit. *)
let describe digest (c : C.claim) : Yojson.Safe.t =
  let list f items = `List (Runtime.map f items) in
  let number (q : C.q) = `String (Q.to_string (Q.make q.qnum q.qden)) in
  let box = list (fun (low, high) -> list (Option.fold ~none:`Null ~some:number) [ low; high ]) in
  let rows = list (fun row -> `Assoc (Runtime.map (fun (j, q) -> (string_of_int j, number q)) row)) in
  let norm : C.norm_kind -> _ = function Linf -> `String "inf" | L2 -> `String "2" | L1 -> `String "1" in
  `Assoc
    [
      ("upper", number c.upper); ("lower", number c.lower); ("digest", `String digest);
      ("norm", norm c.input_norm); ("output_norm", norm c.output_norm);
      ("box", if c.hull = [] then `Null else box c.hull); ("union", list box c.union);
      ("varying", list (fun i -> `Int i) c.varying); ("weighting", rows c.weighting); ("outputs", rows c.outputs);
    ]

let run certificate_path network_path =
  let net =
    try network network_path with
    | Failure reason | Invalid_argument reason -> stop 2 ("the network cannot be read: " ^ reason)
    | End_of_file | Z.Overflow -> stop 2 "the network cannot be read: it is cut short, or a size is wrong"
  in
  let digest = Sha256.to_hex (Sha256.file network_path) in
  let certificate =
    try json (Yojson.Safe.from_file certificate_path)
    with Yojson.Json_error reason -> stop 1 ("rejected: the certificate is not JSON: " ^ reason)
  in
  match C.check digest net certificate with
  | Ok claim -> print_endline (Yojson.Safe.to_string (describe digest claim))
  | Rejected reason -> stop 1 ("rejected: " ^ reason)

let () =
  Gc.set { (Gc.get ()) with minor_heap_size = 1 lsl 20; space_overhead = 200 };
  match Sys.argv with
  | [| _; certificate; network |] -> (
      try run certificate network with
      | Sys_error reason -> stop 2 reason
      | Stack_overflow | Out_of_memory -> stop 2 "out of memory or of stack; `ulimit -s` raises the stack's limit")
  | _ -> stop 2 "usage: lipcheck-verified CERTIFICATE NETWORK"
