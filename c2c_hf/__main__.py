from c2c_hf.cli import main

if __name__ == "__main__":
    main()
