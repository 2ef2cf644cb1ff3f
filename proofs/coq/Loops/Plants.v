(** From JSON to a claim about a closed loop, with the plant as formulas. The program prints what it has read. *)

From Lip Require Export Statements.Loops Claims.Reading.

Definition function_named (name : string) (more : list json) : result activation :=
  do parameters <- each number more;
  let known := [("relu", Relu); ("sin", Smooth Sin); ("cos", Smooth Cos); ("exp", Smooth Exp); ("log", Smooth Log);
                ("tanh", Smooth Tanh); ("square", Smooth Square)]%string in
  match lookup name known, parameters with
  | Some f, [] => Ok f
  | None, [p] => require name == "power" else "a function is unknown"; Ok (Smooth (Power p))
  | _, _ => Rejected "a function is unknown"
  end.

(** One that follows so many values. *)
Definition read_operation (earlier : nat) (v : json) : result operation :=
  do items <- sequence v;
  do name <- text (hd Null items);
  match tl items with
  | [] => require name == "pi" else "an operation is malformed"; Ok NumberPi
  | first :: more =>
      if name == "number" then do q <- numbers 1 (Sequence (tl items)); Ok (Number (hd 0%Q q))
      else
        do i <- below earlier first;
        if (name == "+") || (name == "*") then
          do j <- sequence_of 1 (Sequence more); do j <- below earlier (hd Null j);
          Ok (if name == "+" then Plus i j else Times i j)
        else do f <- function_named name more; Ok (Apply f i)
  end.

Definition read_formulas (variables : nat) (v : json) : result formulas :=
  do _ <- record v ["operations"; "results"]%string [];
  do items <- sequence (field v "operations");
  do program <- each (fun p => read_operation (fst p) (snd p)) (combine (seq variables (length items)) items);
  do results <- list_of (below (variables + length items)) (field v "results");
  Ok (Build_formulas program results).

Definition read_finite (v : json) : result (Q * Q) :=
  do ends <- read_interval v;
  match ends with (Some low, Some high) => Ok (low, high) | _ => Rejected "an interval must be finite" end.

Definition sized {A} (n : nat) (read : json -> result A) (v : json) : result (list A) :=
  do items <- sequence_of n v; each read items.

Definition read_assumption (n m : nat) (v : json) : result (list interval * list Q) :=
  do _ <- record v ["box"; "errors"]%string [];
  do box <- read_box n (field v "box");
  do errors <- numbers m (field v "errors");
  Ok (box, errors).

Definition read_loop (digest : string) (net : network) (v : json) : result loop_claim :=
  do _ <- record v ["digest"; "parameters"; "observations"; "law"; "rounding"; "start"; "safe"; "center"; "weighting";
                    "steps"; "stride"; "settling"; "rate"; "ultimate"]%string [];
  do named <- text (field v "digest");
  require named == digest else "the claim is about another model";
  do centre <- list_of number (field v "center");
  let (n, m) := (length centre, neurons (layer_at net (length (layers net) - 1))) in
  do box <- list_of read_finite (field v "parameters");
  do sensors <- read_formulas (n + length box) (field v "observations");
  do law <- read_formulas (n + length box + m) (field v "law");
  do assumed <- list_of (read_assumption (inputs net) m) (field v "rounding");
  do starts <- list_of (sized n read_finite) (field v "start");
  do limits <- read_box n (field v "safe");
  do W <- sized n (read_row n) (field v "weighting");
  do steps <- below (Z.to_nat 100001) (field v "steps");
  do stride <- below (Z.to_nat 100001) (field v "stride");
  do settling <- below (Z.to_nat 100001) (field v "settling");
  do factor <- nullable (field v "rate") None (fun v => do q <- number v; Ok (Some q));
  do far <- numbers n (field v "ultimate");
  Ok (Build_loop_claim (Build_plant n m box sensors law) assumed starts limits centre W steps stride settling factor
    far).
