! Neither flushes nor closes what it writes.
subroutine write_row(number) bind(C)
  use iso_c_binding
  integer(c_int), value :: number
  logical :: is_open
  inquire (20, opened=is_open)
  if (.not. is_open) open (20, file='rows', position='append')
  write (20, '(i0)') number
  print '(i0)', number
end subroutine

subroutine write_record(number) bind(C)
  use iso_c_binding
  integer(c_int), value :: number
  if (number == 1) open (21, file='records', access='stream', status='replace')
  write (21) achar(iachar('0') + number)
end subroutine

! The runtime calls exit() in the middle of the statement.
subroutine fail_in_statement(number) bind(C)
  use iso_c_binding
  integer(c_int), value :: number
  write (20, '(f5.1)') number
end subroutine

subroutine print_result(compute) bind(C)
  use iso_c_binding
  interface
    integer(c_int) function compute() bind(C)
      import
    end function
  end interface
  print '(i0)', compute()
end subroutine
